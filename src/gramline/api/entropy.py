"""Measures of a corpus that need no model and no project."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from gramline.api.models import ColumnNames, Model, PathLike, opened, take_settings
from gramline.core.errors import InputError, check_known
from gramline.core.limits import limited
from gramline.core.settings import Settings
from gramline.evaluation.entropy.table import EntropyOptions, entropy_table, word_counts
from gramline.models.grouped import GROUP, partition
from gramline.models.roles import Role, check_roles, parse_columns
from gramline.models.text.tokenizer import TextModel, TextParams, Tokenizer
from gramline.storage.readers import ReadOptions
from gramline.workspace.files import Files

ENTROPY_SETTINGS: list[type[Settings]] = [EntropyOptions, TextParams, ReadOptions]


def entropy(
    data: Any,
    *,
    columns: ColumnNames = None,
    uses: Mapping[str, Model | PathLike] | None = None,
    threads: int | None = None,
    memory: str | int | None = None,
    **settings: Any,
) -> pa.Table:
    """One row for each figure: `metric`, `value`, and `label` (exact, bound or estimate).

    `alpha`, `order` and `size` tell the rows of one metric apart. `data` is as for `train`, and
    `settings` choose the figures, the tokeniser and how files are read. With `by`, each value
    of that column is measured apart, and named in `group`.
    """
    known = [name for settings_type in ENTROPY_SETTINGS for name in settings_type.describe()]
    check_known("option", settings, known)
    options, reading = take_settings(EntropyOptions, settings), take_settings(ReadOptions, settings)
    params = TextParams.parse(settings)
    check_known("role for a model that entropy uses,", uses or {}, TextModel.uses)
    roles: tuple[Role, ...] = (Role("text"),)
    given = parse_columns(columns)
    check_roles(given, roles)
    with limited(threads, memory):
        used = {role: opened(model) for role, model in (uses or {}).items()}
        if params.by is not None:
            roles, given = (*roles, GROUP), given | {GROUP.name: [params.by]}
        rows = Files(reading).dataset(data, roles, given)
        tokenizer = Tokenizer.fit(params, used, rows.column("text"))
        if params.by is None or not rows.columns:
            return entropy_table(rows, tokenizer, options=options)
        tables = []
        for value, group_rows in sorted(partition(rows, None).items()):
            if (counts := word_counts(group_rows, tokenizer)).any():
                table = entropy_table(group_rows, tokenizer, counts, options=options)
                tables.append(table.add_column(0, "group", pa.repeat(value, len(table))))
        if not tables:
            raise InputError(f'No row has both words and a value in the column "{params.by}".')
        return pa.concat_tables(tables)
