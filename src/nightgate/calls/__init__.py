"""Calling out, for systems and judges alike: HTTP, retries, limits, and workers for users' code."""
