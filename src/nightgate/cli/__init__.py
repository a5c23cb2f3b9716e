"""The `nightgate` command. Each command imports what it needs when it runs, so that `--help` stays quick."""

from nightgate.cli.entry import main

__all__ = ["main"]
