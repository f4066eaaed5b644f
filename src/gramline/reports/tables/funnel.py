"""What became of each batch's rows, from the ledger alone."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from gramline.storage.store.ledger import Batch, Ledger
from gramline.storage.store.views import View
from gramline.workspace.batches import (
    Corpora,
    Selection,
    passes_over,
    present_batches,
    trusted_batches,
    views_of,
)
from gramline.workspace.config import Config, is_in_place

KEPT, DEDUPLICATE, FORGET = "kept", "deduplicate", "forget"
OUR_STAGES = ("ingest", "clean", DEDUPLICATE, "discard", FORGET, KEPT)  # The others are cleaners.


class Fate(NamedTuple):
    stage: str
    reason: str | None
    rows: int
    bytes: int


def _share(view: View, stage: str, reason: str | None, rows: int) -> Fate:
    return Fate(stage, reason, rows, view.part.bytes * rows // view.part.rows)


def _by_batch(
    ledger: Ledger, batches: list[Batch], corpora: Corpora, name: str
) -> dict[int, list[View]]:
    views = defaultdict(list)
    for view in views_of(ledger, Selection(batches), corpora[name]):
        views[view.batch.number].append(view)
    return views


def fates_by_batch(
    ledger: Ledger, corpora: Corpora, name: str
) -> Iterator[tuple[Batch, list[Fate]]]:
    """A batch's fates add up to the rows read. Each stage and reason is there once."""
    settings, present = corpora[name], present_batches(ledger, corpora, name)
    outputs, inputs = _by_batch(ledger, present, corpora, name), {}
    if settings.upstream:
        trusted = trusted_batches(ledger, corpora, settings.upstream)
        inputs = _by_batch(ledger, trusted, corpora, settings.upstream)
    discarded = [
        batch for batch in ledger.batches_of(name) if batch.discarded and not batch.retired
    ]
    for batch in sorted(present + discarded, key=lambda batch: batch.number):
        raw, fates = ledger.batches[str(batch.number)], []
        read = (
            inputs[batch.number] if settings.upstream else [View(raw, part) for part in raw.parts]
        )
        if not settings.upstream:
            fates += [Fate("ingest", "bad row", part.rows, part.bytes) for part in raw.rejects]
            fates.append(Fate(FORGET, "forgotten", raw.forgotten, 0))
        for view in read if settings.is_cleaned or batch.discarded else ():
            rows = view.part.rows - view.duplicates
            if batch.discarded:
                fates.append(_share(view, "discard", "discarded", rows))
            elif passes := passes_over(ledger, name, view.part):
                drops = (drop for record in passes for drop in record.funnel)
                fates += [Fate(drop[0].partition(":")[0], *drop) for drop in drops]
            else:
                fates.append(_share(view, "clean", "not cleaned yet", rows))
        for view in outputs[batch.number]:
            fates.append(_share(view, DEDUPLICATE, "duplicate", view.duplicates))
            fates.append(_share(view, KEPT, None, view.part.rows - view.duplicates))
        yield batch, _summed(fates)


def _summed(fates: list[Fate]) -> list[Fate]:
    sums: dict[tuple[str, str | None], tuple[int, int]] = {}
    for stage, reason, rows, size in fates:
        before = sums.get((stage, reason), (0, 0))
        sums[stage, reason] = before[0] + rows, before[1] + size
    return [Fate(*key, rows, size) for key, (rows, size) in sums.items() if rows]


def funnel_rows(ledger: Ledger, config: Config) -> list[dict[str, Any]]:
    """The rows of the `funnel` table."""
    rows, row_bytes = [], {}
    for name in config.corpora:
        for batch, fates in fates_by_batch(ledger, config.corpora, name):
            rows += [{"corpus": name, "batch": batch.number} | fate._asdict() for fate in fates]
            row_bytes[name, batch.number] = sum(p.bytes for p in batch.parts) / max(batch.rows, 1)
    exported: dict[tuple[str, int], list[Fate]] = defaultdict(list)
    for key, record in ledger.exported.items():
        export = config.exports.get(record.export)
        if export and is_in_place(config.path.parent, export, config.locate(key)):
            for number, kept in record.batches.items():
                size = row_bytes.get((export.corpus, number), 0)
                counts = [(None, kept), *record.reasons.get(number, {}).items()]
                exported[record.export, number] += [
                    Fate("export", reason, count, int(count * size)) for reason, count in counts
                ]
    for (name, number), fates in exported.items():
        place = {"corpus": config.exports[name].corpus, "batch": number, "export": name}
        rows += [place | fate._asdict() for fate in _summed(fates)]
    return rows
