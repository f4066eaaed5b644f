"""Commits what was read from a wave of files, as batches."""

import time
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from gramline.core.progress import say
from gramline.storage import landing
from gramline.storage.landing import Survey
from gramline.storage.store.edits import with_rows
from gramline.storage.store.ledger import Batch, Change, Ledger, Source
from gramline.storage.store.parts import read_table
from gramline.storage.store.views import batches_of
from gramline.tasks.ingest import Piece
from gramline.tasks.plan.corpora import keyed_identity, reading_identity
from gramline.tasks.step import commit, step
from gramline.workspace.workspace import Workspace

REJECTS_REPORTED = 100


class Admission(NamedTuple):
    files: int
    rows: int
    refusals: list[str]


class Wave:
    """The pieces of each file. Prefect would walk through a plain list."""

    def __init__(self, pieces: Iterable[Piece]) -> None:
        self.files = [list(own) for _, own in groupby(pieces, lambda p: p.span.arrival.key)]


@step
def admit(workspace: Workspace, seen: Ledger, corpus: str, found: Survey, wave: Wave) -> Admission:
    """With no files, it records only the files that were renamed or have left a mirror."""
    taken, refusals = [], {}
    for pieces in wave.files:
        file, last = pieces[0].span.arrival.file, pieces[-1]
        refusal = next((piece.refusal for piece in pieces if piece.refusal), None)
        may_grow = last.complete is not None and not refusal
        if not landing.held_still(file, last.digest if may_grow else None):
            say(f"{file.name} changed while it was being read, and waits for the next run.")
        elif refusal:
            refusals[file.name] = refusal
        else:
            taken.append(pieces)
            continue
        workspace.objects.delete(part.file for p in pieces for part in (*p.parts, *p.rejects))

    def decide(ledger: Ledger) -> Change | None:
        return _Admitting(workspace, ledger, corpus).change(seen, found, taken)

    commit(workspace, seen, decide)
    rows = sum(part.rows for pieces in taken for piece in pieces for part in piece.parts)
    return Admission(len(taken), rows, list(refusals.values()))


class _Admitting:
    def __init__(self, workspace: Workspace, ledger: Ledger, corpus: str) -> None:
        self._workspace, self._ledger, self._corpus = workspace, ledger, corpus
        self._keyed = keyed_identity(workspace, corpus)
        self._reading = reading_identity(workspace, corpus)
        self._change = Change(drop={"sources": []})
        self._number = ledger.counters.get("batches", 0)
        self._rejects: list[dict[str, Any]] = []
        self._rejected_anew: list[int] = []
        self._batches: dict[str, list[Batch]] = defaultdict(list)
        for batch in batches_of(ledger, corpus):
            self._batches[batch.source].append(batch)

    def change(self, seen: Ledger, found: Survey, taken: list[list[Piece]]) -> Change | None:
        """Whatever a racing run has already done to a file is left alone."""
        sources, put = self._ledger.sources, self._change.put
        raced = {
            s.name
            for k, s in sources.items()
            if s.corpus == self._corpus and s != seen.sources.get(k)
        }
        waiting = {arrival.file.name for arrival in found.arrivals}
        for pieces in taken:
            arrival = pieces[0].span.arrival
            if arrival.file.name not in raced and sources.get(arrival.key) == arrival.known:
                self._take(pieces)
                waiting.remove(arrival.file.name)
        # A file's old content stays until its new content is in.
        for key, record in found.updated.items():
            if sources.get(key) == seen.sources[key] and record.name not in waiting:
                put.sources[key] = record
        for key in found.gone:
            if (
                key in sources
                and sources[key] == seen.sources[key]
                and sources[key].name not in waiting
            ):
                self._retire(key)
                put.sources.pop(key, None)
                self._change.drop["sources"].append(key)
        if not put.sources and not put.batches and not self._change.drop["sources"]:
            return None
        put.counters["batches"] = self._number
        gone = {"rejects": [{"batch": self._rejected_anew}]} if self._rejected_anew else {}
        return with_rows(self._workspace.objects, self._change, {"rejects": self._rejects}, gone)

    def _take(self, pieces: list[Piece]) -> None:
        arrival, last = pieces[0].span.arrival, pieces[-1]
        file, continues = arrival.file, None
        if not arrival.start:
            self._retire(arrival.key)
        for batch in self._batches[arrival.key] if arrival.start else ():
            if any(part.tail for part in (*batch.parts, *batch.rejects)):
                continues = batch.number
                self._rejected_anew.append(batch.number)
                parts, rejects = (
                    [p for p in own if not p.tail] for own in (batch.parts, batch.rejects)
                )
                self._put(replace(batch, parts=parts, rejects=rejects))
        self._change.put.sources[arrival.key] = Source(
            self._corpus,
            file.name,
            landing.sizes_of(file),
            file.stamp,
            last.head,
            last.digest,
            last.complete,
            self._reading,
        )
        self._number += 1
        self._put(
            Batch(
                self._number,
                self._corpus,
                arrival.key,
                file.name,
                landing.changed_at(file),
                time.time(),
                file.size - arrival.start,
                list({name: None for piece in pieces for name in piece.columns}),
                self._keyed,
                [part for piece in pieces for part in piece.parts],
                [part for piece in pieces for part in piece.rejects],
                sum(piece.forgotten for piece in pieces),
                continues,
            )
        )

    def _put(self, batch: Batch) -> None:
        self._change.put.batches[str(batch.number)] = batch
        place = {"corpus": batch.corpus, "batch": batch.number, "source": batch.name}
        tables = [read_table(self._workspace.objects, part.file) for part in batch.rejects[:2]]
        if tables:
            table = pa.concat_tables(tables)[:REJECTS_REPORTED]
            text = pc.utf8_slice_codeunits(table["raw"], 0, 300)
            table = table.select(["line", "reason"]).append_column("text", text)
            self._rejects += [place | row for row in table.to_pylist()]

    def _retire(self, source: str) -> None:
        numbers = [batch.number for batch in self._batches[source]]
        self._rejected_anew += numbers
        for batch in self._batches[source]:
            self._change.put.batches[str(batch.number)] = replace(batch, retired=True)
        for key, watch in self._ledger.watches.items() if numbers else ():
            if watch.status == "open" and watch.batch in numbers:
                self._change.put.watches[key] = replace(watch, status="forgotten")
