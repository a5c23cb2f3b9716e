"""The `schedule` and `notify` blocks of the project file."""

from nightgate.settings import Settings


class Schedule(Settings):
    """When a deployment runs by itself."""


class Notify(Settings):
    """Where to post when a run needs attention."""
