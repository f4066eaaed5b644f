from datetime import UTC, date, datetime

import pyarrow as pa
import pytest

from gramline.workspace.dates import days_of
from gramline.workspace.days import day_in_path

DAY = (date(2026, 3, 25) - date(1970, 1, 1)).days
NOON = datetime(2026, 3, 25, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    "value",
    [
        *("2026-03-25", "2026/3/25", " 25.03.2026", "25/03/26", "3/25/2026", "20260325", 20260325),
        *("25 March 2026", "March 25th, 2026", "25-Mar-26", "20260325235959"),
        *("2026-03-25T23:59:59.5Z", "2026-03-24T20:00:00-08:00", "2026-03-26 01:00+0530"),
        *(
            "Tue, 24 Mar 2026 19:00:00 -0500 (EST)",
            "Wed Mar 25 10:00:00 UTC 2026",
            "3/25/2026 11:30 PM",
        ),
        *(NOON, NOON.date(), NOON.timestamp(), int(NOON.timestamp()) * 1000),
        pa.scalar(NOON.replace(hour=1), pa.timestamp("s", "America/Los_Angeles")),
    ],
)
def test_every_usual_spelling_gives_the_day_in_utc(value):
    assert days_of(pa.array([value, None]), "auto").to_pylist() == [DAY, None]


@pytest.mark.parametrize("value", ["", "yesterday", "2026-02-30", 7, True, ["2026-03-25"]])
def test_what_is_no_date_gives_no_day(value):
    assert days_of(pa.array([value]), "auto").to_pylist() == [None]


@pytest.mark.parametrize(
    ("path", "day"),
    [
        ("dt=2026-03-25/part-00000.parquet", DAY),
        ("2026/03/25/a.txt", DAY),
        ("year=2026/month=3/day=25/a.txt", DAY),
        ("backup-2020-01-01/CC-MAIN-20260325233122-00001.warc.gz", DAY),
        ("part-20261399.txt", None),
        ("shard-120260325.txt", None),
    ],
)
def test_a_path_gives_its_last_date(path, day):
    assert day_in_path(path) == day
