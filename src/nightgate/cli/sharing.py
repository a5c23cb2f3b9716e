"""Commands for the workspace."""

import click

COMMANDS: list[click.Command] = []
