"""The Prefect tasks of a run. They wire plain functions together and own the cache keys."""
