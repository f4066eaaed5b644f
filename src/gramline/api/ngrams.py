"""The commonest n-grams of files or of a project's corpus, and what differs from another."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

import pyarrow as pa

from gramline.api.models import ColumnNames, Model, PathLike, opened
from gramline.api.sources import RowSource
from gramline.api.text_arguments import parse_text_arguments
from gramline.core.errors import InputError
from gramline.core.limits import limited
from gramline.core.settings import Settings
from gramline.evaluation.ngrams import NgramOptions, NothingToCompare, commonest, contrast
from gramline.models.dataset import Dataset
from gramline.models.grouped import partition
from gramline.models.text.tokenizer import TextModel, TextParams, Tokenizer
from gramline.storage.readers import ReadOptions

NGRAM_SETTINGS: list[type[Settings]] = [NgramOptions, TextParams, ReadOptions]


def ngrams(
    data: Any,
    *,
    against: Any = None,
    where: str | None = None,
    against_where: str | None = None,
    columns: ColumnNames = None,
    uses: Mapping[str, Model | PathLike] | None = None,
    project: PathLike | None = None,
    threads: int | None = None,
    memory: str | int | None = None,
    **settings: Any,
) -> pa.Table:
    """The `top` commonest n-grams of `n` tokens, as rows of `ngram` and `count`.

    `data` is as for `train`, or names corpora or models of `project` or of the one in this folder.
    With `against`, it gives the n-grams that are most over- and under-used beside that source.
    `where` and `against_where` are SQL conditions on the rows of either side, and `against_where`
    alone compares `data` with itself. With `by`, each value of that column has its list.
    """
    options, params, reading, roles, given = parse_text_arguments(
        "ngrams", NgramOptions, settings, columns, uses or {}
    )
    with limited(threads, memory):
        source = RowSource(data, roles, given, reading, project)
        sides = [source.rows(where)]
        if against is not None:
            sides.append(RowSource(against, roles, given, reading, project).rows(against_where))
        elif against_where:
            sides.append(source.rows(against_where))
        used = {role: opened(model) for role, model in (uses or {}).items()}
        tokenizer_settings = (settings.keys() & TextParams.describe()) - {"by"}
        tokenizer = None if used or tokenizer_settings else _tokenizer_of(source)
        texts = chain.from_iterable(side.column("text") for side in sides)
        tokenizer = tokenizer or Tokenizer.fit(params, used, texts)
        if params.by is None:
            return _listed(sides, tokenizer, options)
        return _listed_by_group(sides, tokenizer, options, params.by)


def _tokenizer_of(source: RowSource) -> Tokenizer | None:
    """That of the first model that the source names, if it has one."""
    if not source.names:
        return None
    workspace = source.workspace()
    for name in source.names:
        if name not in workspace.corpora and (version := workspace.store.read().current(name)):
            model = workspace.store.model(version)
            if members := getattr(model, "members", None):
                model = next(iter(members.values()))
            return model.tokenizer if isinstance(model, TextModel) else None
    return None


def _listed(sides: list[Dataset], tokenizer: Tokenizer, options: NgramOptions) -> pa.Table:
    texts, *others = (side.column("text") for side in sides)
    if others:
        return contrast(texts, others[0], tokenizer, options)
    return commonest(texts, tokenizer, options)


def _listed_by_group(
    sides: list[Dataset], tokenizer: Tokenizer, options: NgramOptions, by: str
) -> pa.Table:
    groups, tables = [partition(side, None) for side in sides], []
    for value in sorted(groups[0].keys() & groups[-1].keys()):
        with suppress(NothingToCompare):
            table = _listed([side[value] for side in groups], tokenizer, options)
            tables.append(table.add_column(0, "group", pa.repeat(value, len(table))))
    if not tables:
        on_both = " on both sides" if len(sides) > 1 else ""
        raise InputError(f'No value of the column "{by}" has {options.n}-grams{on_both}.')
    return pa.concat_tables(tables)
