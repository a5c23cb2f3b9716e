"""The `runner` block of the project file."""

from nightgate.settings import Settings


class Runner(Settings):
    """What runs the mapped tasks."""
