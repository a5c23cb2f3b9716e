"""Where evidence lives: finished runs, and the cache that later runs draw on."""
