"""Measures of a corpus that need no model and no project."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from gramline.api.models import ColumnNames, Model, PathLike, opened
from gramline.api.text_arguments import parse_text_arguments
from gramline.core.errors import InputError
from gramline.core.limits import limited
from gramline.core.settings import Settings
from gramline.evaluation.entropy.table import EntropyOptions, entropy_table, word_counts
from gramline.models.grouped import partition
from gramline.models.text.tokenizer import TextParams, Tokenizer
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
    options, params, reading, roles, given = parse_text_arguments(
        "entropy", EntropyOptions, settings, columns, uses or {}
    )
    with limited(threads, memory):
        used = {role: opened(model) for role, model in (uses or {}).items()}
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
