"""`gramline compile`."""

import click

from gramline.cli.options import Command
from gramline.demo.rehearsal import rehearse_all


@click.command(cls=Command)
@click.argument("kinds", nargs=-1, metavar="[KIND]...")
def compile(kinds: tuple[str, ...]) -> None:
    """Compile the kernels of some kinds, or of all, on every core.

    Without this, each kernel is compiled on one core when it is first needed. That still happens
    for those that only a rarer option uses.
    """
    rehearse_all(kinds)
