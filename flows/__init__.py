"""The order of a run's steps, and its final state."""
