"""The ledger's records, cut into stretches of neighbouring batches.

The tables that have rows for every batch are worked out stretch by stretch. Old stretches seldom
change, so a process that publishes again and again can reuse their rows.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple, TypeVar

from gramline.storage.store.ledger import Batch, CleanedPart, Exported, Ledger
from gramline.storage.store.views import View
from gramline.workspace.batches import (
    Selection,
    passes_over,
    present_batches,
    stalled_pieces,
    trusted_batches,
    views_of,
)
from gramline.workspace.config import Config
from gramline.workspace.export_places import is_in_place

STRETCH_BATCHES = 128

T = TypeVar("T")
_BATCH_NUMBER, _VIEWS_BATCH_NUMBER = attrgetter("number"), attrgetter("batch.number")


class Stretch(NamedTuple):
    """One corpus's records for the batches in `numbers`."""

    numbers: range
    present: list[Batch]
    ingested: list[Batch]  # As they came, with those that are discarded. Empty if it has no files.
    inputs: list[View]  # Of the corpus that it is `from`.
    outputs: list[View]
    passes: dict[str, list[CleanedPart]]  # By the id of the part that was cleaned.
    waiting: set[int]  # Under an alert, or for another piece of their table that is set aside.
    exported: list[Exported]  # They may have other batches too.


def stretches_of(ledger: Ledger, config: Config, name: str) -> list[Stretch]:
    corpora, settings = config.corpora, config.corpora[name]
    present, ingested = present_batches(ledger, corpora, name), ledger.batches_of(name)
    outputs, inputs = views_of(ledger, Selection(present), settings), []
    if upstream := settings.upstream:
        trusted = Selection(trusted_batches(ledger, corpora, upstream))
        ingested, inputs = [], views_of(ledger, trusted, corpora[upstream])
    waiting = {alert.batch for alert in ledger.open_alerts()}
    waiting |= {batch.number for batch in stalled_pieces(ledger.set_aside(), ingested)}
    exported = _exported_by_stretch(ledger, config, name)
    last_batch = max((batch.number for batch in (*present[-1:], *ingested[-1:])), default=0)
    last_stretch = max([last_batch // STRETCH_BATCHES, *exported])

    stretches = []
    for place in range(last_stretch + 1):
        numbers = range(place * STRETCH_BATCHES, (place + 1) * STRETCH_BATCHES)
        stretch = Stretch(
            numbers=numbers,
            present=_within(numbers, present, _BATCH_NUMBER),
            ingested=_within(numbers, ingested, _BATCH_NUMBER),
            inputs=_within(numbers, inputs, _VIEWS_BATCH_NUMBER),
            outputs=_within(numbers, outputs, _VIEWS_BATCH_NUMBER),
            passes={},
            waiting={number for number in waiting if number in numbers},
            exported=exported.get(place, []),
        )
        if settings.is_cleaned:
            parts = [view.part for view in stretch.inputs]
            parts += [part for batch in stretch.ingested for part in batch.parts]
            stretch.passes.update({part.id: passes_over(ledger, name, part) for part in parts})
        if stretch.present or stretch.ingested or stretch.exported:
            stretches.append(stretch)
    return stretches


def _exported_by_stretch(ledger: Ledger, config: Config, corpus: str) -> dict[int, list[Exported]]:
    """The files of a corpus's exports, under each stretch that they may have rows of."""
    by_stretch = defaultdict(list)
    for key, record in ledger.exported.items():
        export = config.exports.get(record.export)
        if not (export and export.corpus == corpus and record.batches):
            continue
        if is_in_place(config.path.parent, export, config.locate(key)):
            first, last = min(record.batches), max(record.batches)
            for place in range(first // STRETCH_BATCHES, last // STRETCH_BATCHES + 1):
                by_stretch[place].append(record)
    return by_stretch


def _within(numbers: range, items: list[T], number_of: Callable[[T], int]) -> list[T]:
    """The items must be sorted by their numbers."""
    start = bisect_left(items, numbers.start, key=number_of)
    return items[start : bisect_left(items, numbers.stop, key=number_of)]
