"""Runs a corpus's cleaners over the parts that are new, or whose cleaners have changed.

With `boilerplate` there are two passes. The first runs the cleaners before it, and stores each
part's lines. The second runs the rest, once the lines of all parts have shown which are common. It
is redone for a part whenever another of its lines becomes common, so the order in which files came
does not change the result.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from gramline.cleaning.boilerplate import common_among
from gramline.cleaning.chain import Chain
from gramline.core.identity import identity
from gramline.core.progress import track
from gramline.core.threads import parallel_map
from gramline.storage.store.edits import with_report_due
from gramline.storage.store.ledger import Change, CleanedPart, Ledger
from gramline.storage.store.parts import PART_BYTES
from gramline.storage.store.views import View, in_shares
from gramline.tasks.step import Done, Step, champion_of, rows_of, scores_of
from gramline.workspace.cleaning_pass import CleaningJob, PartToClean, Pass, chain_for, clean_parts
from gramline.workspace.items import ProjectCorpus
from gramline.workspace.readiness import (
    cleaning_input,
    cleaning_models,
    cleaning_state,
    cleaning_surroundings,
)
from gramline.workspace.sql import score_records
from gramline.workspace.store import ProjectStore
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace

GROUP_BYTES = 16 * PART_BYTES  # Committed together, so that a crash loses little.


class Clean(Step[ProjectCorpus, str]):
    """Its job is the identity of all that the corpus's cleaning depends on."""

    name = "clean"

    @staticmethod
    def targets(workspace: Workspace) -> Iterable[ProjectCorpus]:
        return [corpus for corpus in workspace.corpora.values() if corpus.chain]

    def reads(self) -> list[str]:
        corpus = self.target
        champions = [champion_of(m.name) for m in (*corpus.opened_models, *corpus.scoring_models)]
        return [
            rows_of(corpus.upstream or corpus),
            *champions,
            *map(scores_of, corpus.scoring_models),
        ]

    def changes(self) -> str:
        return rows_of(self.target)

    def due(self, ledger: Ledger) -> Iterator[str]:
        state = cleaning_state(ledger, self.target)
        if ledger.done.get(f"clean:{self.target.name}") != state:
            yield state

    def why(self, job: str) -> str:
        return "its rows, its cleaners or something that they read changed"

    def run(self, job: str, snapshot: Ledger, workers: Workers) -> Done:
        corpus, views = self.target, cleaning_input(snapshot, self.target)
        records = _Cleaning(self.store, corpus, snapshot, workers).clean(views) if views else []
        change = Change(Ledger(done={f"clean:{corpus.name}": job}))
        self.store.commit_work(snapshot, with_report_due(change))
        return _what_was_cleaned(records, snapshot, corpus.name)


def _what_was_cleaned(records: list[CleanedPart], before: Ledger, corpus: str) -> Done:
    """Old rows are cleaned again when the cleaners change, or when a line becomes boilerplate."""
    old_parts = {r.raw_part for key, r in before.cleaned.items() if key.startswith(f"{corpus}:")}
    rows = sum(map(_rows_settled, records))
    old = sum(_rows_settled(record) for record in records if record.raw_part in old_parts)
    dropped = f"{sum(map(_rows_dropped, records)):,} dropped"
    summary = f"{rows - old:,} new and {old:,} cleaned again, {dropped}" if old else dropped
    return Done(rows=rows, summary=summary)


def _rows_dropped(record: CleanedPart) -> int:
    return sum(rows for _, rows, _ in record.funnel)


def _rows_settled(record: CleanedPart) -> int:
    """A record with `lines` is of a first pass, whose kept rows the second pass counts."""
    return _rows_dropped(record) + (record.kept.rows if record.kept and not record.lines else 0)


class _Cleaning:
    """Brings a corpus's cleaned parts up to date, and commits them as they are made."""

    def __init__(
        self, store: ProjectStore, corpus: ProjectCorpus, snapshot: Ledger, workers: Workers
    ) -> None:
        self._store, self._corpus, self._snapshot, self._workers = store, corpus, snapshot, workers
        self._surroundings = cleaning_surroundings(snapshot, corpus)
        self._blocks = {
            key: block
            for key, block in snapshot.blocks_of(corpus.name).items()
            if key.endswith("-cleaned")
        }

    def clean(self, views: list[View]) -> list[CleanedPart]:
        """The records that it had to make."""
        versions = cleaning_models(self._snapshot, self._corpus)
        first, second = chain_for(self._store, self._corpus, versions).split()
        if not second.entries:
            return self._first_pass(views, first, next_chain=None)
        return self._first_pass(views, first, second) + self._second_pass(views, second)

    def _first_pass(
        self, views: list[View], chain: Chain, next_chain: Chain | None
    ) -> list[CleanedPart]:
        corpus = self._corpus
        # It is not redone for a model or a file that only the second pass reads, nor for a change
        # in the rows' hashes, which only the last pass stores.
        reads_surroundings = chain.models or chain.expressions or corpus.upstream
        settings = (
            chain.identity(),
            self._surroundings if reads_surroundings else False,
            False if next_chain else corpus.keyed_identity,
        )
        # A corpus that is `from` another may read parts that are cleaned already.
        raw_parts = {r.kept.id: r.raw_part for r in self._snapshot.cleaned.values() if r.kept}
        parts = [
            _to_clean(view, settings, raw_part=raw_parts.get(view.part.id, view.part.id))
            for view in views
        ]
        cleaning = Pass(corpus=corpus, chain=chain, blocks=self._blocks, next_chain=next_chain)
        return self._run(cleaning, parts)

    def _second_pass(self, views: list[View], chain: Chain) -> list[CleanedPart]:
        """Over the rows that the first pass kept of `views`."""
        corpus, ledger = self._corpus, self._store.read()
        settings = (chain.identity(), self._surroundings, corpus.keyed_identity)
        parts, line_files = [], []
        for view in views:
            first = ledger.cleaned[self._key(view)]
            if first.kept and first.lines:
                batch = replace(view.batch, parts=[first.kept], columns=first.columns)
                (kept,) = corpus.whole_parts([batch])
                parts.append(_to_clean(kept, settings, raw_part=first.raw_part))
                line_files.append(self._store.objects.path(first.lines))
        common = chain.common(line_files)

        def with_its_common_lines(part: PartToClean, lines: Path) -> PartToClean:
            digest = identity(common_among(lines, common).tobytes())
            return PartToClean(part.view, replace(part.record, common_lines=digest))

        pairs = zip(parts, line_files, strict=True)
        parts = list(parallel_map(lambda pair: with_its_common_lines(*pair), pairs))
        cleaning = Pass(corpus=corpus, chain=chain, blocks=self._blocks, common_lines=common)
        return self._run(cleaning, parts)

    def _run(self, cleaning: Pass, parts: list[PartToClean]) -> list[CleanedPart]:
        """Cleans those of the parts whose records are out of date."""
        ledger, models = self._store.read(), self._corpus.scoring_models
        due = {part.view.part.id: part for part in parts if not self._is_current(ledger, part)}
        groups = in_shares([part.view for part in due.values()], self._workers.count, GROUP_BYTES)
        jobs = [
            CleaningJob(
                cleaning,
                parts=[due[view.part.id] for view in group],
                ledger=score_records(self._snapshot, models, group),
            )
            for group in groups
        ]
        label, made = f"Cleaning {self._corpus.name}", []
        results = track(self._workers.map(clean_parts, jobs), label, len, "part")
        for group, records in zip(groups, results, strict=True):
            cleaned = dict(zip(map(self._key, group), records, strict=True))
            self._store.commit_work(self._snapshot, Change(Ledger(cleaned=cleaned)))
            made += records
        return made

    def _is_current(self, ledger: Ledger, part: PartToClean) -> bool:
        stored = ledger.cleaned.get(self._key(part.view))
        return (
            stored is not None
            and stored.settings == part.record.settings
            and stored.common_lines == part.record.common_lines
            and set(stored.blocks) <= self._blocks.keys()  # Or `unblock` has let rows in since.
        )

    def _key(self, view: View) -> str:
        return f"{self._corpus.name}:{view.part.id}"


def _to_clean(view: View, settings: tuple[object, ...], raw_part: str) -> PartToClean:
    record = CleanedPart(
        settings=identity(view.id, view.aliases, *settings),
        raw_part=raw_part,
        kept=None,
        dropped=None,
        columns=[],
        funnel=[],
    )
    return PartToClean(view, record)
