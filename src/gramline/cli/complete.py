"""`gramline complete`: autocomplete and sampling from a language model."""

from pathlib import Path
from typing import Any

import click

from gramline.api import models as api
from gramline.api.language import language_model
from gramline.cli.named_models import model_settings, open_model
from gramline.cli.options import Command, given, group_option, json_option, project_option
from gramline.cli.output import print_json, print_rows
from gramline.core.errors import InputError
from gramline.models.ngram.model import Ngram

SAMPLE_WORDS = 50


@click.command(cls=Command, settings=model_settings)
@click.argument("model")
@click.argument("text", default="")
@click.option("-k", "--top", default=5, show_default=True, help="How many suggestions.")
@click.option(
    "--words", type=int, help=f"Words in a suggestion [1], or most in a sample [{SAMPLE_WORDS}]."
)
@click.option(
    "--partial/--no-partial",
    default=None,
    help="Whether the last word is part-typed.  [default: unless a space follows, or it is "
    "already its own likeliest completion]",
)
@click.option("--sample", default=0, metavar="COUNT", help="Draw random continuations instead.")
@click.option("--seed", default=0, help="Seed of the samples.")
@click.option("--temperature", default=1.0, help="Below 1, samples keep to likelier words.")
@click.option(
    "--evaluate",
    "held_out",
    multiple=True,
    type=Path,
    metavar="FILE",
    help="Measure top-k accuracy and keystrokes saved on this text instead.",
)
@group_option
@json_option
@project_option
def complete(
    model: str,
    text: str,
    top: int,
    words: int | None,
    partial: bool | None,
    sample: int,
    seed: int,
    temperature: float,
    held_out: tuple[Path, ...],
    group: str | None,
    as_json: bool,
    project: Path | None,
    **settings: Any,
) -> None:
    """Suggest the likeliest words after TEXT, complete its last word, or sample what follows."""
    inner = language_model(open_model(model, given(settings)), model, group)
    if held_out:
        if not isinstance(inner, Ngram):
            raise InputError(
                "--evaluate takes an ngram model. A mixture of those can be exported as ARPA."
            )
        print_rows(api.Model(inner.suggesting(top)).evaluate(list(held_out)).to_pylist(), as_json)
    elif sample:
        most_words = SAMPLE_WORDS if words is None else words
        sentences = inner.sample(
            text, count=sample, seed=seed, most_words=most_words, temperature=temperature
        )
        if as_json:
            print_json([{"text": sentence} for sentence in sentences])
        else:
            click.echo("\n".join(sentences))
    else:
        suggestions = inner.complete(
            text, k=top, words=1 if words is None else words, partial=partial
        )
        print_rows([suggestion._asdict() for suggestion in suggestions], as_json)
