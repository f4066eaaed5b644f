"""The files that land on each day of the demo."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.demo.samples import (
    bitext,
    chinese,
    crawl,
    curve,
    glyphs,
    languages,
    misspellings,
    points,
)
from gramline.demo.samples.english import documentation
from gramline.storage.writers import write_rows

DAYS = 5  # The last brings junk.
_NETWORKING = ("asyncio", "email", "ftplib", "http", "smtplib", "socket", "ssl", "urllib")
_CRAWL_ROWS, _REAL_CRAWL_ROWS = 600, 480  # The others have their words shuffled.
_WEB_PARAGRAPHS = 600


def land(folder: Path, day: int) -> None:
    """Writes a day's files. The documents are dated as if the last day were today."""
    date = (datetime.now(UTC) - timedelta(days=DAYS - day)).date()
    for name, table in _files(day).items():
        path = folder / "landing" / name
        if name.startswith("docs"):
            table = table.append_column("date", pa.repeat(date, len(table)))
        write_rows(table.to_batches(), path)
        if name.startswith("crawl"):
            with path.open("a", encoding="utf-8") as file:
                file.write('{"text": "a row that was cut sh\n')
    if day == 1:
        (folder / "landing/web").mkdir(exist_ok=True)
        paragraphs = documentation()["text"].to_pylist()[:_WEB_PARAGRAPHS]
        (folder / "landing/web/pages.warc").write_bytes(crawl.warc(paragraphs))


def _files(day: int) -> dict[str, pa.Table]:
    english = documentation()
    english = english.take(np.random.default_rng(0).permutation(len(english)))
    networking = pc.is_in(english["module"], pa.array(_NETWORKING))
    general = english.filter(pc.invert(networking))
    share = (len(general) - _CRAWL_ROWS) // DAYS
    docs = general[_CRAWL_ROWS:].slice((day - 1) * share, share)
    files = {f"docs/day-{day}.jsonl": _scraped_badly(docs) if day == DAYS else docs}
    if day == 1:
        files |= {
            "crawl/pages.jsonl": _crawl(general[:_CRAWL_ROWS]),
            "networking/modules.parquet": english.filter(networking),
            "slips/generated.tsv": misspellings.rows(2000, 0),
            "pairs/generated.tsv": bitext.rows(1500, 0),
            "chinese/generated.txt": chinese.rows(1500, 0),
            "letters/generated.parquet": glyphs.rows(300, 0),
        }
    if day in (1, 3):
        files[f"languages/generated-{day}.csv"] = languages.rows(500, day)
    if day < DAYS:
        files[f"points/generated-{day}.csv"] = points.rows(400, day)
        files[f"curve/generated-{day}.csv"] = curve.rows(100, day)
    return files


def _scraped_badly(docs: pa.Table) -> pa.Table:
    """What a scraper brings back on the day that a site starts to refuse it."""
    pages = [
        f"403 Forbidden. Access denied: verify you are human. Ray ID {number * 7919:x}."
        if number % 3
        else text[::-1]
        for number, text in enumerate(docs["text"].to_pylist())
    ]
    return pa.table({"text": pages, "module": docs["module"]})


def _crawl(real: pa.Table) -> pa.Table:
    """Real paragraphs among shuffled, foreign and repeated ones, with the `kind` of each."""
    random, texts = np.random.default_rng(1), real["text"].to_pylist()
    kinds = {
        "real": texts[:_REAL_CRAWL_ROWS],
        "shuffled": [
            " ".join(random.permutation(text.split())) for text in texts[_REAL_CRAWL_ROWS:]
        ],
        "foreign": bitext.rows(80, 1)["target"].to_pylist(),
        "repeated": [text.upper() for text in texts[:40]],
    }
    return pa.Table.from_pylist(
        [{"text": text, "kind": kind} for kind, texts in kinds.items() for text in texts]
    )
