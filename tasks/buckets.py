"""Cuts a version's scores into head, middle and tail, once, so that a bucket keeps its meaning."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Float64Array
from gramline.core.duck import connect, explained, identifier
from gramline.core.errors import InputError
from gramline.core.identity import identity
from gramline.models.roles import rows_by_value
from gramline.storage.store.ledger import BucketThresholds, Change, Ledger, Version
from gramline.storage.store.views import View, rows_in
from gramline.tasks.step import Done, Step, champion_of, scores_of
from gramline.workspace.conditions import files_identity, located
from gramline.workspace.config import Buckets
from gramline.workspace.items import ProjectCorpus, ProjectModel, with_group_models
from gramline.workspace.readiness import check_ready, check_scored, fit_champion
from gramline.workspace.sql import EMPTY_BUCKET_CUT, corpus_sql, trained_on
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace

SAMPLE_ROWS = 4_000_000
LEAST_UNSEEN_ROWS = 20  # With fewer, the cuts are taken again when more have come.
ENOUGH_UNSEEN_ROWS = 400  # Cuts from so many miss their share by about two points.
# A model flatters its trained rows if the median unseen row scores worse than this share of them.
FLATTERED_SHARE = 0.75


class BucketsJob(NamedTuple):
    version: Version
    buckets: Buckets
    corpus: ProjectCorpus
    views: list[View]
    settings: str  # The identity of all that the cuts depend on, except the rows.


class CutBuckets(Step[ProjectModel, BucketsJob]):
    name = "buckets"

    @staticmethod
    def targets(workspace: Workspace) -> Iterable[ProjectModel]:
        return [model for model in workspace.models.values() if model.spec.buckets]

    @staticmethod
    def level(target: ProjectModel) -> int:
        corpus_level = target.bucket_corpus.level if target.bucket_corpus else 0
        return max(corpus_level, *(model.level for model in with_group_models([target])))

    def reads(self) -> list[str]:
        return [champion_of(self.target.name), *map(scores_of, with_group_models([self.target]))]

    def changes(self) -> str:
        return scores_of(self.target)

    def due(self, ledger: Ledger) -> Iterator[BucketsJob]:
        model, corpus, buckets = self.target, self.target.bucket_corpus, self.target.spec.buckets
        if not (corpus and buckets and (version := fit_champion(ledger, model.name))):
            return
        views = corpus.trusted_views(ledger)
        files = files_identity([model.bucket_group], model.folder)
        settings = identity(buckets, model.score_identity(corpus), *files)
        if (known := ledger.bucket_thresholds.get(version.key)) and known.settings == settings:
            last = known.provisional_until
            if last is None or all(view.batch.number <= last for view in views):
                return
        if views:
            check_ready(ledger, corpus, views)
            check_scored(ledger, with_group_models([model]), corpus, views, with_buckets=False)
            yield BucketsJob(version, buckets, corpus, views, settings)

    def why(self, job: BucketsJob) -> str:
        return "its promoted version has no cuts with these settings"

    def run(self, job: BucketsJob, snapshot: Ledger, workers: Workers) -> Done:
        model, version = self.target, job.version
        assert model.kind.ranking
        score, best = model.kind.ranking
        sign = 1 if best == "low" else -1  # Times this, a lower score is always better.
        rows = self._scored_rows(job, snapshot, score)
        if not len(rows):
            raise InputError(f"No row of {job.corpus.name} has a {score} to cut buckets on.")
        trained, unseen = rows.filter(rows["trained"]), rows.filter(pc.invert(rows["trained"]))
        overall, groups = _cuts_by_group(_like_later_rows(rows, sign), sign, job.buckets)
        trained_overall, trained_groups = (
            _cuts_by_group(trained, sign, job.buckets) if len(trained) else (None, {})
        )
        is_provisional = len(trained) and len(unseen) < LEAST_UNSEEN_ROWS
        thresholds = BucketThresholds(
            settings=job.settings,
            score=score,
            best=best,
            by=model.bucket_group,
            overall=overall,
            groups=groups,
            trained_overall=trained_overall,
            trained_groups=trained_groups,
            provisional_until=job.views[-1].batch.number if is_provisional else None,
        )
        self.store.commit_work(
            snapshot, Change(Ledger(bucket_thresholds={version.key: thresholds}))
        )
        return Done(rows=len(rows))

    def _scored_rows(self, job: BucketsJob, ledger: Ledger, score: str) -> pa.Table:
        """Each row's score and group, or those of an even sample of a very large corpus."""
        model, stride = self.target, rows_in(job.views) // SAMPLE_ROWS + 1
        value = f"{identifier(model.name)}.{identifier(score)}::DOUBLE"
        group = located(model.bucket_group or "NULL", model.folder)[0]
        models = with_group_models([model])
        with connect() as connection, explained(f"buckets of {model.name}"):
            rows = corpus_sql(connection, self.store.objects, ledger, job.corpus, job.views, models)
            return connection.sql(
                f'SELECT {value} AS score, ({group})::VARCHAR AS "group", '
                f"{trained_on(job.version)} AS trained FROM ({rows}) "
                f"WHERE NOT _duplicate AND isfinite({value}) AND hash(_batch, _row) % {stride} = 0 "
                "ORDER BY _place + _row"
            ).to_arrow_table()


def _like_later_rows(rows: pa.Table, sign: int) -> pa.Table:
    """The rows whose scores show what to expect of rows that the model has yet to meet.

    Those are the unseen ones. A few give rough cuts, so their group's trained rows join them,
    unless the model flatters those.
    """
    scores, is_trained = sign * rows["score"].to_numpy(), rows["trained"].to_numpy()
    if is_trained.all():  # Until other rows come, only these are put in buckets.
        return rows
    chosen = ~is_trained
    groups = rows_by_value(rows["group"].combine_chunks().fill_null(""))
    for _, members in groups:
        trained, unseen = members[is_trained[members]], members[~is_trained[members]]
        if len(trained) and 0 < len(unseen) < ENOUGH_UNSEEN_ROWS:
            is_flattered = np.median(scores[unseen]) > np.quantile(scores[trained], FLATTERED_SHARE)
            chosen[trained] = not is_flattered
    return rows.filter(chosen)


def _cuts_by_group(
    rows: pa.Table, sign: int, buckets: Buckets
) -> tuple[tuple[float, float], dict[str, tuple[float, float]]]:
    values, groups = rows["score"].to_numpy(), rows_by_value(rows["group"].combine_chunks())
    by_group = {group: _cuts(values[members], sign, buckets) for group, members in groups}
    return _cuts(values, sign, buckets), by_group


def _cuts(values: Float64Array, sign: int, buckets: Buckets) -> tuple[float, float]:
    """The worst score within each share. The bucket of a share of 0 is left empty."""
    ordered = np.sort(sign * values)

    def worst_within(share: float) -> float:
        count = round(share * len(values))
        return sign * float(ordered[count - 1] if count else -EMPTY_BUCKET_CUT)

    return worst_within(buckets.head), worst_within(buckets.head + buckets.middle)
