import pyarrow as pa
import pytest

from gramline.cleaning.chain import Chain
from gramline.cleaning.contract import Context


@pytest.fixture
def run(tmp_path):
    """Cleans columns, with files in `tmp_path`. Gives each row as it came out, kept or dropped."""

    def clean(*entries, **columns):
        batch = pa.record_batch(columns)
        cleaned = Chain(entries, Context(tmp_path)).clean(batch)
        rows = dict(zip(cleaned.dropped_rows, cleaned.dropped.to_pylist(), strict=True))
        for position, row in zip(cleaned.kept_rows, cleaned.kept.to_pylist(), strict=True):
            rows[position] = row | {"reason": None, "detail": None}
        return [rows[position] for position in range(len(batch))]

    return clean


@pytest.fixture
def article():
    """English that breaks no published rule."""
    return (
        "The harbour at Westmouth froze over in January for the first time in forty years.\n"
        "Fishing crews, who usually leave before dawn, stayed at home and mended their nets.\n"
        "Children walked out to the lighthouse with sledges, although the council warned them.\n"
        "Older residents say that such winters used to be common along this part of the coast.\n"
        "A thaw is expected next week, when the ferry should return to its normal timetable."
    )
