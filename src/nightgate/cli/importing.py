"""Commands for other tools' scores."""

import click

COMMANDS: list[click.Command] = []
