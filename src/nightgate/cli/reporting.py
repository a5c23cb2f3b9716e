"""Commands for reports and exports."""

import click

COMMANDS: list[click.Command] = []
