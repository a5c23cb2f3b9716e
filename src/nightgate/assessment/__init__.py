"""From a stored run and a policy to a result. The flow and the reading commands share all of it."""
