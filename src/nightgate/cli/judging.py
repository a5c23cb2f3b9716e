"""Commands for labels and judges."""

import click

COMMANDS: list[click.Command] = []
