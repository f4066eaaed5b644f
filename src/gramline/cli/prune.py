"""`gramline prune`: a language model made smaller."""

from pathlib import Path
from typing import Any

import click

from gramline.api import pruning
from gramline.cli.named_models import model_settings, open_model
from gramline.cli.options import Command, given, option_of, project_option
from gramline.core.progress import say
from gramline.models.ngram.params import NgramParams


@click.command(
    cls=Command,
    settings=model_settings,
    params=[option_of(NgramParams.describe()[name]) for name in pruning.SETTINGS],
)
@click.argument("model")
@click.option(
    "--out",
    required=True,
    type=Path,
    metavar="MODEL",
    help="The folder to save it in, or an ARPA file such as small.arpa.gz.",
)
@project_option
def prune(model: str, out: Path, project: Path | None, **settings: Any) -> None:
    """Make an n-gram model, a mixture, an ARPA file or a KenLM trie smaller.

    The n-grams that change its probabilities least are dropped, and the others make up for them.
    """
    settings = given(settings)
    pruning.prune(open_model(model, settings), out, **settings)
    say(f"Saved the pruned model in {out}.")
