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
from gramline.workspace.config import Config, as_list, is_in_place

KEPT, DEDUPLICATE, FORGET = "kept", "deduplicate", "forget"
SET_ASIDE, NOT_EXPORTED = "set aside", "not exported yet"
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
    rows: list[dict[str, Any]] = []
    kept: dict[str, dict[int, Fate]] = defaultdict(dict)  # By corpus and batch.
    for name, settings in config.corpora.items():
        cleaners = [e if isinstance(e, str) else e.get("kind") for e in settings.clean]
        order = ["ingest", FORGET, "discard", *cleaners, "clean", DEDUPLICATE, KEPT]
        positions = {stage: order.index(stage) for stage in order}
        for batch, fates in fates_by_batch(ledger, config.corpora, name):
            place = {"corpus": name, "batch": batch.number}
            for fate in fates:
                position = positions.get(fate.stage, positions["clean"])
                rows.append(place | fate._asdict() | {"position": position})
                if fate.stage == KEPT:
                    kept[name][batch.number] = fate._replace(stage="export")
    for name, export in config.exports.items():
        conditions = [f"not {condition}" for condition in as_list(export.where)]
        order = [SET_ASIDE, NOT_EXPORTED, *conditions, "over the budget", None]
        positions = {reason: order.index(reason) for reason in order}
        for number, fates in _export_fates(ledger, config, name, kept[export.corpus]).items():
            place = {"corpus": export.corpus, "batch": number, "export": name}
            for fate in _summed(fates):
                position = positions.get(fate.reason, positions["over the budget"])
                rows.append(place | fate._asdict() | {"position": position})
    return rows


def _export_fates(
    ledger: Ledger, config: Config, name: str, offered: dict[int, Fate]
) -> dict[int, list[Fate]]:
    """By batch. They add up to the rows that the corpus keeps, and any duplicates that stand in."""
    export = config.exports[name]
    fates: dict[int, list[Fate]] = defaultdict(list)
    for key, record in ledger.exported.items():
        if record.export == name and is_in_place(config.path.parent, export, config.locate(key)):
            for number, kept in record.batches.items():
                whole = offered.get(number)
                size = whole.bytes / whole.rows if whole else 0
                counts = [(None, kept), *record.reasons.get(number, {}).items()]
                fates[number] += [Fate("export", why, n, int(n * size)) for why, n in counts]
    alerted = {alert.batch for alert in ledger.open_alerts()}
    for number in sorted(offered.keys() - fates.keys()):
        reason = SET_ASIDE if number in alerted else NOT_EXPORTED
        fates[number].append(offered[number]._replace(reason=reason))
    return fates
