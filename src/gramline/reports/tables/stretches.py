"""The ledger's records for neighbouring batches. Most such stretches never change again.

The tables that have rows for every batch are worked out stretch by stretch, so that a process
which publishes again and again does so only for the latest.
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
    trusted_batches,
    views_of,
)
from gramline.workspace.config import Config
from gramline.workspace.export_places import is_in_place

STRETCH_BATCHES = 128

T = TypeVar("T")


class Stretch(NamedTuple):
    """Of one corpus."""

    numbers: range
    present: list[Batch]
    ingested: list[Batch]  # As they came, with those that are discarded. Empty if it has no files.
    inputs: list[View]  # Of the corpus that it is `from`.
    outputs: list[View]
    passes: dict[str, list[CleanedPart]]  # By the id of the part that was cleaned.
    alerted: set[int]
    exported: list[Exported]  # They may have other batches too.


def stretches_of(ledger: Ledger, config: Config, name: str) -> list[Stretch]:
    corpora, settings = config.corpora, config.corpora[name]
    present, ingested = present_batches(ledger, corpora, name), ledger.batches_of(name)
    outputs, inputs = views_of(ledger, Selection(present), settings), []
    if upstream := settings.upstream:
        trusted = Selection(trusted_batches(ledger, corpora, upstream))
        ingested, inputs = [], views_of(ledger, trusted, corpora[upstream])
    alerted, exported = {alert.batch for alert in ledger.open_alerts()}, defaultdict(list)
    for key, record in ledger.exported.items():
        export = config.exports.get(record.export)
        if not (export and export.corpus == name and record.batches):
            continue
        if is_in_place(config.path.parent, export, config.locate(key)):
            first, last = (end(record.batches) // STRETCH_BATCHES for end in (min, max))
            for place in range(first, last + 1):
                exported[place].append(record)

    stretches = []
    last = max((batch.number for batch in (*present[-1:], *ingested[-1:])), default=0)
    for place in range(max([last // STRETCH_BATCHES, *exported]) + 1):
        numbers = range(place * STRETCH_BATCHES, (place + 1) * STRETCH_BATCHES)
        its_present, its_ingested = (_within(numbers, b, _of_batch) for b in (present, ingested))
        its_inputs, its_outputs = (_within(numbers, v, _of_view) for v in (inputs, outputs))
        passes = {}
        if settings.is_cleaned:
            parts = [v.part for v in its_inputs] + [p for b in its_ingested for p in b.parts]
            passes = {part.id: passes_over(ledger, name, part) for part in parts}
        if its_present or its_ingested or place in exported:
            stretch = Stretch(
                numbers=numbers,
                present=its_present,
                ingested=its_ingested,
                inputs=its_inputs,
                outputs=its_outputs,
                passes=passes,
                alerted={number for number in alerted if number in numbers},
                exported=exported.get(place, []),
            )
            stretches.append(stretch)
    return stretches


_of_batch, _of_view = attrgetter("number"), attrgetter("batch.number")


def _within(numbers: range, items: list[T], number_of: Callable[[T], int]) -> list[T]:
    start, stop = (bisect_left(items, end, key=number_of) for end in (numbers.start, numbers.stop))
    return items[start:stop]
