"""The self-hosted workspace. It needs the `workspace` extra, and only `nightgate workspace init | serve` import it."""
