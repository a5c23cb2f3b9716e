"""Commands for deploying and triggering."""

import click

COMMANDS: list[click.Command] = []
