"""Runs a corpus's cleaners over the parts that are new, or whose cleaners have changed.

With `boilerplate` there are two passes. The first stores each part's lines. The second is redone
for a part whenever another of its lines has become common, so the result is that of a fresh start.
"""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from gramline.cleaning.boilerplate import common_among
from gramline.core.identity import identity
from gramline.core.progress import quantity, track
from gramline.core.threads import parallel_map
from gramline.storage.store.edits import with_report_due
from gramline.storage.store.ledger import Change, CleanedPart, Ledger
from gramline.storage.store.parts import PART_BYTES
from gramline.storage.store.views import View, in_shares
from gramline.tasks.step import Done, Step, champion_of, rows_of, scores_of
from gramline.workspace.cleaned import Pass, chain_for, clean_views
from gramline.workspace.items import ProjectCorpus
from gramline.workspace.readiness import (
    cleaning_input,
    cleaning_models,
    cleaning_state,
    cleaning_surroundings,
)
from gramline.workspace.sql import score_records
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace

GROUP_BYTES = 16 * PART_BYTES  # Committed together, so that a crash loses little.


class Clean(Step[ProjectCorpus, str]):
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
        records = self._clean(views, snapshot, workers) if views else []
        change = Change(Ledger(done={f"clean:{corpus.name}": job}))
        self.store.commit_work(snapshot, with_report_due(change))
        dropped = sum(rows for record in records for _, rows, _ in record.funnel)
        kept = sum(record.kept.rows for record in records if record.kept and not record.lines)
        return Done(rows=kept + dropped, summary=f"{quantity(dropped, 'row')} dropped")

    def _clean(self, views: list[View], snapshot: Ledger, workers: Workers) -> list[CleanedPart]:
        """The records that it had to make."""
        corpus, objects = self.target, self.store.objects
        first, second = chain_for(self.store, corpus, cleaning_models(snapshot, corpus)).split()
        observer = second if second.entries else None
        surroundings = cleaning_surroundings(snapshot, corpus)
        raw_parts = {r.kept.id: r.raw_part for r in snapshot.cleaned.values() if r.kept}

        def start(view: View, *settings: object) -> CleanedPart:
            """A record that says what the pass depends on, and has no results yet."""
            wanted = identity(view.id, view.aliases, *settings)
            raw_part = raw_parts.get(view.part.id, view.part.id)
            return CleanedPart(wanted, raw_part, kept=None, dropped=None, columns=[], funnel=[])

        # A first pass is not redone for a model or a file that only the second reads.
        is_plain = not first.models and not first.expressions and not corpus.upstream
        settings = (
            first.identity(),
            not is_plain and surroundings,
            not observer and corpus.keyed_identity,
        )
        blocks = {
            k: b for k, b in snapshot.blocks_of(corpus.name).items() if k.endswith("-cleaned")
        }
        job = Pass(
            corpus=corpus,
            ledger=Ledger(),
            chain=first,
            is_first=True,
            observer=observer,
            blocks=blocks,
            common=None,
            views=[],
        )
        made = self._run_pass(
            job, [(view, start(view, *settings)) for view in views], snapshot, workers
        )
        if observer is None:
            return made

        ledger = self.store.read()
        records = [(view, ledger.cleaned[f"{corpus.name}:{view.part.id}"]) for view in views]
        passed = [
            (view, r, r.kept, objects.path(r.lines)) for view, r in records if r.kept and r.lines
        ]
        raw_parts |= {part.id: record.raw_part for _, record, part, _ in passed}
        common = observer.common(lines for *_, lines in passed)
        digests = parallel_map(
            lambda each: identity(common_among(each[-1], common).tobytes()), passed
        )
        settings, wanted = (observer.identity(), surroundings, corpus.keyed_identity), []
        for (view, record, part, _), digest in zip(passed, digests, strict=True):
            (view,) = corpus.whole_parts(
                [replace(view.batch, parts=[part], columns=record.columns)]
            )
            wanted.append((view, replace(start(view, *settings), common_lines=digest)))
        job = replace(job, chain=observer, is_first=False, observer=None, common=common)
        return made + self._run_pass(job, wanted, snapshot, workers)

    def _run_pass(
        self, job: Pass, wanted: list[tuple[View, CleanedPart]], snapshot: Ledger, workers: Workers
    ) -> list[CleanedPart]:
        name, ledger, starts = self.target.name, self.store.read(), {}
        for view, start in wanted:
            known = ledger.cleaned.get(f"{name}:{view.part.id}")
            is_current = (
                known is not None
                and known.settings == start.settings
                and known.common_lines == start.common_lines
                and set(known.blocks) <= job.blocks.keys()
            )
            if not is_current:
                starts[view.part.id] = view, start
        groups = in_shares([view for view, _ in starts.values()], workers.count, GROUP_BYTES)
        models = self.target.scoring_models
        jobs = [
            replace(
                job,
                ledger=score_records(snapshot, models, group),
                views=[starts[v.part.id] for v in group],
            )
            for group in groups
        ]
        made = []
        results = track(workers.map(clean_views, jobs), f"Cleaning {name}", len, "parts")
        for group, records in zip(groups, results, strict=True):
            keys = [f"{name}:{view.part.id}" for view in group]
            self.store.commit_work(
                snapshot, Change(Ledger(cleaned=dict(zip(keys, records, strict=True))))
            )
            made += records
        return made
