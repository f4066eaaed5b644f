"""Puts each new row on the side of the split that an earlier near copy of it is on."""

from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa
from pyarrow import parquet

from gramline.core.batches import rebatch
from gramline.core.threads import parallel_map
from gramline.storage.store.aliases import column_at
from gramline.storage.store.ledger import Change, Ledger, Sketches
from gramline.storage.store.parts import (
    KEY,
    PART_BYTES,
    as_models_read,
    read_named,
    write_table,
)
from gramline.storage.store.views import View, in_shares, rows_in
from gramline.tasks.step import Done, Step, rows_of
from gramline.workspace.items import ProjectCorpus
from gramline.workspace.readiness import check_stored, input_column, unsketched
from gramline.workspace.store import ProjectStore
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace

GROUP_BYTES = 4 * PART_BYTES


class Split(Step[ProjectCorpus, list[View]]):
    name = "split"
    on_arrival = False

    @staticmethod
    def targets(workspace: Workspace) -> Iterable[ProjectCorpus]:
        return [corpus for corpus in workspace.corpora.values() if corpus.models]

    def reads(self) -> list[str]:
        return [rows_of(self.target)]

    def changes(self) -> str:
        return rows_of(self.target)

    def due(self, ledger: Ledger) -> Iterator[list[View]]:
        if views := unsketched(ledger, self.target):
            check_stored(ledger, self.target)
            yield views

    def why(self, job: list[View]) -> str:
        return "its new rows may be near copies of held-out rows"

    def run(self, job: list[View], snapshot: Ledger, workers: Workers) -> Done:
        from gramline.cleaning.near_copies import find_moves

        corpus, objects = self.target, self.store.objects
        batches = corpus.kept_batches(snapshot)
        column = input_column(corpus, batches)
        # A row that a version has seen keeps its side, or that version could not be measured.
        versions = [v for model in corpus.models for v in snapshot.versions_of(model.name)]
        if (repaired := f"moves lost:{corpus.name}") in snapshot.done:
            versions = []  # The sides that they saw the rows on must be found again.
        was_seen = {view.part.id: any(v.saw(view.batch.number) for v in versions) for view in job}
        groups = [
            group
            for seen in (True, False)
            for group in in_shares(
                [v for v in job if was_seen[v.part.id] == seen], workers.count, GROUP_BYTES
            )
        ]
        files = workers.map(write_sketches, [(group, column or "") for group in groups])
        sketches = {
            file: Sketches(corpus.name, [view.part.id for view in group])
            for file, group in zip(files, groups, strict=True)
        }
        live = {part.id for batch in batches for part in batch.parts}
        earlier = {f: r for f, r in snapshot.sketches.items() if r.corpus == corpus.name}
        obsolete = [file for file, record in earlier.items() if live.isdisjoint(record.parts)]
        new = [file for file, record in sketches.items() if not was_seen[record.parts[0]]]
        settled = [file for file in (*earlier, *sketches) if file not in (*obsolete, *new)]
        change = Change(Ledger(sketches=sketches), {"sketches": obsolete, "done": [repaired]})
        if new:
            rows, shares = sum(batch.rows for batch in batches), corpus.settings.split.shares()
            if moves := find_moves(
                objects, settled, new, snapshot.moves.get(corpus.name), rows, shares
            ):
                change.put.moves[corpus.name] = write_table(objects, "moves", moves)
        self.store.commit_work(snapshot, change)
        return Done(rows=rows_in(job))


def write_sketches(store: ProjectStore, job: tuple[list[View], str]) -> str:
    from gramline.cleaning.near_copies import sketch

    views, column = job

    def sketch_part(view: View) -> pa.Table:
        table = read_named(store.objects, view, [column])
        texts = column_at(as_models_read(table, view), column)
        if texts is None or pa.types.is_nested(texts.type):
            table, texts = table[:0], pa.array([], pa.string())
        return sketch(texts, table[KEY], view.first_place)

    tables = parallel_map(sketch_part, views)
    first = next(tables)
    batches = (batch for table in chain([first], tables) for batch in table.to_batches())
    options = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
    with (
        store.objects.adding("sketches", ".parquet") as new,
        parquet.ParquetWriter(new.path, first.schema, **options) as writer,
    ):
        for batch in rebatch(batches):
            writer.write_batch(batch)
    return new.key
