"""Setting text aside to fit weights on, when there are no dev rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import BoolArray, lists_from, offsets_of, owners_of
from gramline.models.common.row_hashes import row_hashes, uniform
from gramline.models.dataset import Dataset, no_usable_rows

_HELD_OUT_SHARE = 0.1


def has_text(data: Dataset | None) -> bool:
    texts = data.column("text") if data else ()
    return any(pc.any(pc.match_substring_regex(batch, r"\S")).as_py() for batch in texts)


def with_tenth_held_out(data: Dataset, seed: int) -> Dataset:
    """The same rows, of which a tenth have become `dev`. Of too few rows, a tenth of each."""

    def is_held_out(batch: pa.RecordBatch) -> BoolArray:
        # A project splits its rows by their hashes too, so the seed must be another.
        return uniform(row_hashes([batch["text"]], len(batch), seed + 3)) < _HELD_OUT_SHARE

    rest = data.filtered(lambda batch: ~is_held_out(batch))
    rest.dev = data.filtered(is_held_out)
    if not (has_text(rest) and has_text(rest.dev)):
        rest = _some_lines(data, held_out=False)
        rest.dev = _some_lines(data, held_out=True)
    if not (has_text(rest) and has_text(rest.dev)):
        raise no_usable_rows("There are too few lines to hold a tenth out. Add --dev FILE.")
    return rest


def _some_lines(data: Dataset, held_out: bool) -> Dataset:
    """Each row cut down to the last tenth of its lines, or to the lines before those."""

    def cut(batch: pa.RecordBatch) -> pa.RecordBatch:
        lines = pc.split_pattern(batch["text"].fill_null(""), "\n")
        offsets = lines.offsets.to_numpy().astype(np.int64)
        first_held_out = offsets[1:] - (np.diff(offsets) * _HELD_OUT_SHARE).astype(np.int64)
        kept = (np.arange(offsets[-1]) >= first_held_out[owners_of(offsets)]) == held_out
        rows = lists_from(lines.flatten().filter(kept), offsets_of(kept)[offsets])
        return pa.record_batch({"text": pc.binary_join(rows, "\n")})

    return Dataset(lambda: map(cut, data), {"text": data.columns["text"]}, host=data.host)
