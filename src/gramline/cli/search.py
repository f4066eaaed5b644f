"""`gramline search`: how often a phrase occurs in an index, where, and what follows it."""

from pathlib import Path
from typing import Any

import click
import msgspec

from gramline.api.models import one_model
from gramline.cli.named_models import open_model
from gramline.cli.options import Command, json_option, project_option
from gramline.cli.output import print_json, print_rows
from gramline.core.errors import InputError
from gramline.core.progress import quantity, say
from gramline.models import saved
from gramline.models.contract import Model
from gramline.models.index.model import Index
from gramline.models.index.params import IndexParams


@click.command(cls=Command)
@click.argument("index")
@click.argument("phrase")
@click.option("--limit", default=20, show_default=True, help="Most matches and next tokens.")
@click.option("--context", default=8, show_default=True, help="Tokens to show on either side.")
@click.option("--group", metavar="VALUE", help="The member to use, of an index made with --by.")
@json_option
@project_option
def search(
    index: str,
    phrase: str,
    limit: int,
    context: int,
    group: str | None,
    as_json: bool,
    project: Path | None,
) -> None:
    """Count PHRASE in INDEX, and show the rows that it is in and the tokens that follow it.

    INDEX is a folder from `train index`. In a project it may be an index's name or a corpus's.
    """
    model = one_model(_opened(index, project), index, group)
    if not isinstance(model, Index):
        raise InputError(f"{index} is of the kind {model.kind}, and only an index can be searched.")
    found = model.search(phrase, limit, context)
    if as_json:
        print_json(found)
    else:
        _print_found(msgspec.to_builtins(found))


def _opened(reference: str, project: Path | None) -> Model[Any]:
    """A corpus's name stands for its first index, or else for one that is made now."""
    path = Path(reference)
    if path.is_file() and path.name != saved.HEADER:
        raise InputError(
            f"{path} is a file, and not an index. "
            f"Make one with `gramline train index {path} --out INDEX`."
        )
    if not (path / saved.HEADER).is_file() and (project or Path("gramline.toml").exists()):
        from gramline.workspace.config_file import load_config

        config = load_config(project)
        indexes = {name: spec for name, spec in config.models.items() if spec.kind == Index.kind}
        if reference in config.corpora and reference not in indexes:
            of_corpus = [name for name, spec in indexes.items() if spec.corpus == reference]
            if not of_corpus:
                return _indexed_now(reference, config.path)
            reference = of_corpus[0]
    return open_model(reference).inner


def _indexed_now(name: str, project: Path) -> Index:
    from gramline.workspace.datasets import all_rows
    from gramline.workspace.row_keys import first_names
    from gramline.workspace.workspace import open_workspace

    say(
        f"{name} has no index, so all of it is read. To keep one, add a model with "
        f'kind = "index" and corpus = "{name}".'
    )
    workspace = open_workspace(project)
    corpus, store = workspace.corpora[name], workspace.store
    if not (views := corpus.views(store.read())):
        raise InputError(f"{name} has no rows yet. Use `gramline run`.")
    rows = all_rows(store, views, Index.roles, first_names(corpus.columns))
    return Index.train(rows, IndexParams(), {})


def _print_found(found: dict[str, Any]) -> None:
    count, matches = found["count"], found["matches"]
    shown = f", the first {len(matches):,} shown" if 0 < len(matches) < count else ""
    click.echo(quantity(count, "match", "matches") + shown)
    following = [{"next": t["token"] or "(end of row)", "count": t["count"]} for t in found["next"]]
    for rows in filter(None, [matches, following]):
        click.echo()
        print_rows(rows)
