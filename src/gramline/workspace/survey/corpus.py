"""Surveys a corpus: what its cleaners did, and its duplicates, languages and domains."""

import math
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.cleaning.blocklist import hosts_of
from gramline.core.identity import identity
from gramline.core.threads import parallel_map
from gramline.storage.cells import as_text
from gramline.storage.store.aliases import column_at
from gramline.storage.store.ledger import Batch, CleanedPart, Ledger
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import (
    ORIGINAL,
    ROW,
    as_models_read,
    duplicate_rows,
    read_named,
    read_table,
)
from gramline.storage.store.views import View, ids_of, part_ids_of
from gramline.workspace.batches import passes_over
from gramline.workspace.cleaned import BLOCKED, dropped_views
from gramline.workspace.items import ProjectCorpus
from gramline.workspace.row_keys import first_names
from gramline.workspace.sql import examples_of
from gramline.workspace.survey.notes import (
    BOILERPLATE,
    EXAMPLES,
    MOST_TALLIED,
    TALLIED,
    Notes,
    read_notes,
)
from gramline.workspace.survey.quotes import read_quotes
from gramline.workspace.survey.sampling import MOST_PARTS, sample, sample_of_views
from gramline.workspace.survey.similarity import SimilaritySurvey
from gramline.workspace.survey.tables import Survey

MOST_ROWS = 5000  # Of one part, for its languages and domains.
PARTS_QUOTED = 2  # Where the rows themselves must be read.
UNKNOWN = "unknown"


class CorpusSurvey:
    """Choosing the parts needs only the ledger. `run` reads a bounded number of them."""

    def __init__(self, ledger: Ledger, corpus: ProjectCorpus) -> None:
        self._columns, self.place = first_names(corpus.columns), {"corpus": corpus.name}
        batches, views = corpus.present_batches(ledger), corpus.views(ledger)
        self._views = dict(zip(part_ids_of(views), views, strict=True))
        duplicates = [view.duplicates for view in views]
        self._with_duplicates = [views[i] for i in sample(views, duplicates, PARTS_QUOTED)]
        cut = corpus.similarity
        self._similarity = SimilaritySurvey(corpus, views, cut) if cut and views else None

        # A sample gives the weight of each part that is chosen, by its position in `given`.
        given = _given(ledger, corpus, batches)
        self._passes = [passes_over(ledger, corpus.name, view.part) for view in given]
        self._measured = sample(given, [view.part.rows for view in given], MOST_PARTS)
        # A rare reason, such as a benchmark's item, is looked for in the parts that have it.
        self._by_reason = {
            reason: sample(given, rows, MOST_PARTS if _stage(reason) in TALLIED else EXAMPLES)
            for reason, rows in _rows_by_reason(self._passes).items()
        }

        roles = {"language": "language", "domain": "url"}
        shapes = [batch for batch, _ in examples_of(batches)]
        found = {subject: corpus.column_for(role, shapes) for subject, role in roles.items()}
        self._tallied = {subject: column for subject, column in found.items() if column}
        self._counted = []
        if self._tallied:
            self._counted = sample_of_views(views) + self._sample_of_dropped(ledger, corpus, given)

        alerted, discarded = {alert.batch for alert in ledger.open_alerts()}, ledger.discarded()
        waiting = [view for view in views if view.batch.number in alerted] if alerted else []
        gone = [ledger.batches[str(number)] for number in sorted(discarded)]
        gone = [batch for batch in gone if batch.corpus == corpus.name and not batch.retired]
        self._set_aside = {
            ("monitor", "set aside"): waiting[-1:],
            ("discard", "discarded"): corpus.whole_parts(gone)[-1:],
        }

    def _sample_of_dropped(
        self, ledger: Ledger, corpus: ProjectCorpus, given: list[View]
    ) -> list[tuple[View, float]]:
        """What the cleaners dropped from the parts that are sampled."""
        places = self._measured.items()
        weights = {r.dropped.id: w for i, w in places for r in self._passes[i] if r.dropped}
        views = dropped_views(ledger, corpus, [given[place].batch for place in self._measured])
        return [(view, weights[view.part.id]) for view in views if view.part.id in weights]

    def _noted(self) -> list[int]:
        """The positions of the parts whose notes are read."""
        return sorted({*self._measured}.union(*self._by_reason.values()))

    def identity(self) -> str:
        """Empty if there is nothing to show."""
        views = [*self._with_duplicates, *(view for view, _ in self._counted)]
        views += [view for some in self._set_aside.values() for view in some]
        files = [r.notes for place in self._noted() for r in self._passes[place] if r.notes]
        aside = [len(some) for some in self._set_aside.values()]
        near = self._similarity.identity() if self._similarity else []
        if not (views or files or near):
            return ""
        return identity(ids_of(views), files, aside, self._columns, near)

    def run(self, objects: Objects) -> Survey:
        survey = Survey(**self.place)
        self._add_notes(objects, survey)
        self._add_duplicates(objects, survey)
        if self._similarity:
            self._similarity.add_to(survey, objects)
        self._add_languages_and_domains(objects, survey)
        for (stage, reason), views in self._set_aside.items():
            for view in views:
                rows = range(0, view.part.rows, math.ceil(view.part.rows / EXAMPLES))
                for quote in read_quotes(objects, view, list(rows), self._columns).values():
                    survey.add_example(quote, stage=stage, reason=reason)
        return survey

    def _add_notes(self, objects: Objects, survey: Survey) -> None:
        noted = self._noted()
        read = parallel_map(lambda place: _notes_of(objects, self._passes[place]), noted)
        notes = dict(zip(noted, read, strict=True))
        survey.add_thresholds([(n, w) for place, w in self._measured.items() for n in notes[place]])
        tallied = {BOILERPLATE: self._measured}
        for reason, weights in self._by_reason.items():
            survey.add_dropped(_stage(reason), reason, (n for i in weights for n in notes[i]))
            if subject := TALLIED.get(_stage(reason)):
                tallied[subject] = weights | tallied.get(subject, {})
        for subject, weights in tallied.items():
            totals: Counter[str] = Counter()
            for place, weight in weights.items():
                for value, count in (t for n in notes[place] for t in n.tallies.get(subject, ())):
                    totals[value] += round(count * weight)
            survey.add_tally(
                subject, totals, kept=None, estimated=max(weights.values(), default=1) > 1
            )

    def _add_duplicates(self, objects: Objects, survey: Survey) -> None:
        """Those that are least like their originals, since they are the ones to doubt."""
        part_column, row_column, similarity = ORIGINAL
        for view in self._with_duplicates:
            assert view.duplicate_rows and view.duplicate_rows.file
            duplicates = read_table(objects, view.duplicate_rows.file).sort_by(similarity)
            duplicates = duplicates[: EXAMPLES // len(self._with_duplicates)].to_pylist()
            copies = read_quotes(
                objects, view, [duplicate[ROW] for duplicate in duplicates], self._columns
            )
            for duplicate in duplicates:
                original, row = None, duplicate[row_column]
                if its_view := self._views.get(duplicate[part_column]):
                    original = read_quotes(objects, its_view, [row], self._columns)[row].text
                place = {"stage": "deduplicate", "reason": "duplicate"}
                survey.add_example(
                    copies[duplicate[ROW]], **place, value=duplicate[similarity], original=original
                )

    def _add_languages_and_domains(self, objects: Objects, survey: Survey) -> None:
        def read(view: View) -> tuple[pa.Table, int]:
            table = as_models_read(read_named(objects, view, self._tallied.values()), view)
            is_kept = ~duplicate_rows(objects, view) & (view.part.id in self._views)
            stride = math.ceil(len(is_kept) / MOST_ROWS)
            rows = np.arange(0, len(is_kept), stride)
            columns = {subject: column_at(table, name) for subject, name in self._tallied.items()}
            found = {
                subject: as_text(column.take(rows))
                for subject, column in columns.items()
                if column is not None
            }
            return pa.table(found | {"kept": is_kept[rows]}), stride

        pieces = []
        tables = parallel_map(read, [view for view, _ in self._counted])
        for (table, stride), (_, weight) in zip(tables, self._counted, strict=True):
            weights = np.full(len(table), weight * stride)
            table = table.append_column("rows", pa.array(weights))
            pieces.append(
                table.append_column("kept rows", pa.array(weights * table["kept"].to_numpy()))
            )
        for subject in self._tallied:
            names = [subject, "rows", "kept rows"]
            if having := [piece.select(names) for piece in pieces if subject in piece.column_names]:
                _add_tally(survey, subject, pa.concat_tables(having, promote_options="permissive"))


def _add_tally(survey: Survey, subject: str, sampled: pa.Table) -> None:
    """`sampled` has each row's value, and the `rows` and `kept rows` that it stands for."""
    values = sampled[subject].combine_chunks()
    if subject == "domain":
        values = hosts_of(values)
    sampled = sampled.set_column(0, subject, values.fill_null(UNKNOWN))
    groups = sampled.group_by(subject, use_threads=False)
    sums = groups.aggregate([("rows", "sum"), ("kept rows", "sum")])
    sums = sums.sort_by([("rows_sum", "descending"), (subject, "ascending")])
    top = sums[:MOST_TALLIED].to_pylist()
    survey.add_tally(
        subject,
        rows=Counter({row[subject]: row["rows_sum"] for row in top}),
        kept=Counter({row[subject]: row["kept rows_sum"] for row in top}),
        estimated=pc.max(sampled["rows"]).as_py() > 1,
    )


def _given(ledger: Ledger, corpus: ProjectCorpus, batches: list[Batch]) -> list[View]:
    """The parts of some batches as the corpus's cleaners got them."""
    if corpus.chain is None:
        return []
    source, numbers = corpus.upstream or corpus.raw, {batch.number for batch in batches}
    return source.whole_parts(b for b in source.all_batches(ledger) if b.number in numbers)


def _rows_by_reason(passes: list[list[CleanedPart]]) -> dict[str, list[int]]:
    """For each reason, how many rows it took from each part."""
    rows: dict[str, list[int]] = defaultdict(lambda: [0] * len(passes))
    for place, records in enumerate(passes):
        for record in records:
            for reason, count, _ in record.funnel:
                rows[reason][place] += count
    rows.pop(BLOCKED, None)
    return rows


def _stage(reason: str) -> str:
    return reason.partition(":")[0]


def _notes_of(objects: Objects, records: list[CleanedPart]) -> list[Notes]:
    notes = [read_notes(objects, record.notes) for record in records if record.notes]
    if any(reason == BLOCKED for record in records for reason, *_ in record.funnel):
        # A row that the first pass kept may have turned out to be a forgotten one.
        for each in notes:
            each.quotes = {row: quote for row, quote in each.quotes.items() if quote.reason}
    return notes
