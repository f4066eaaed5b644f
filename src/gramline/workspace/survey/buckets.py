"""Surveys a model's scores as they are now, against the cuts that were frozen with its version."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from gramline.core.duck import connect, explained, identifier
from gramline.core.identity import identity
from gramline.models.roles import rows_by_value
from gramline.storage.store.ledger import Ledger
from gramline.storage.store.objects import Objects
from gramline.storage.store.views import ids_of, rows_in
from gramline.workspace.conditions import located
from gramline.workspace.items import ProjectModel, with_group_models
from gramline.workspace.readiness import Waiting, check_scored, fit_champion
from gramline.workspace.sql import EMPTY_BUCKET_CUT, corpus_sql, trained_on
from gramline.workspace.survey.quotes import Quote, read_quotes
from gramline.workspace.survey.sampling import MOST_ROWS, quotable, sample_of_views
from gramline.workspace.survey.tables import Survey, bin_edges, binned

NAMES = ("head", "middle", "tail")
GROUPS_DRAWN = 12
NEAREST = 2  # Rows on each side of a cut.


class BucketSurvey:
    def __init__(self, ledger: Ledger, model: ProjectModel) -> None:
        corpus, version = model.bucket_corpus, fit_champion(ledger, model.name)
        if not (corpus and version and version.key in ledger.bucket_thresholds):
            raise Waiting(f"{model.name} has no buckets")
        self._ledger, self._model, self._corpus, self._version = ledger, model, corpus, version
        self._cuts = ledger.bucket_thresholds[version.key]
        self._sampled = sample_of_views(corpus.views(ledger))
        self._views = [view for view, _ in self._sampled]
        self.place = {"corpus": corpus.name, "model": model.name}
        check_scored(ledger, with_group_models([model]), corpus, self._views, with_buckets=False)

    def identity(self) -> str:
        return identity(self._version.key, self._cuts, ids_of(self._views)) if self._views else ""

    def run(self, objects: Objects) -> Survey:
        """A model flatters the rows that it was trained on, so those have cuts of their own."""
        survey, scored, cuts = Survey(**self.place), self._scored_rows(objects), self._cuts
        # By part, the report's rows that are to quote one of its rows, with that one's number.
        quoting: dict[str, list[tuple[int, str, dict[str, Any]]]] = defaultdict(list)
        for trained in (False, True):
            rows = scored.filter(scored["trained"].to_numpy() == trained)
            overall, by_group = cuts.overall, cuts.groups
            if trained and cuts.trained_overall:
                overall, by_group = cuts.trained_overall, cuts.trained_groups
            groups = sorted(rows_by_value(rows["group"].combine_chunks()), key=lambda g: -len(g[1]))
            for group, members in [(None, np.arange(len(rows))), *groups[:GROUPS_DRAWN]]:
                place = {"version": self._version.number, "group": group, "trained": trained}
                limits = overall if group is None else by_group.get(group, overall)
                for table, row, quoted in self._described(rows.take(members), limits):
                    if quoted is None:
                        survey.add(table, **place, **row)
                    else:
                        quoting[quoted["_part"]].append((quoted["_row"], table, place | row))
        columns = self._model.serving_columns(self._corpus)
        for view in self._views:
            wanted = quoting[view.part.id]
            quotes = read_quotes(objects, view, sorted({row for row, *_ in wanted}), columns)
            for number, table, row in wanted:
                _add_quoting(survey, table, row, quotes[number])
        return survey

    def _described(
        self, rows: pa.Table, limits: tuple[float, float]
    ) -> Iterator[tuple[str, dict[str, Any], dict[str, Any] | None]]:
        """Each table's name, a row for it, and the scored row that this should quote, if any."""
        if not len(rows):
            return
        scores, weights = rows["score"].to_numpy(), rows["weight"].to_numpy()
        edges = bin_edges(scores, weights, list(limits))
        for low, high, count in zip(edges, edges[1:], binned(scores, weights, edges), strict=False):
            row = {"score": self._cuts.score, "low": low, "high": high, "count": count}
            yield "histograms", row, None
        sign = 1 if self._cuts.best == "low" else -1
        buckets = np.searchsorted(sign * np.array(limits), sign * scores)
        ranked = np.argsort(sign * scores, kind="stable")
        ranked = ranked[rows["quotable"].to_numpy()[ranked]]

        def at(index: int) -> dict[str, Any]:
            return dict(rows.slice(index, 1).to_pylist()[0])

        for number, (name, cut) in enumerate(zip(NAMES, (*limits, None), strict=True)):
            members = ranked[buckets[ranked] == number]
            typical = at(members[len(members) // 2]) if len(members) else None
            row = {"bucket": name, "cut": cut, "rows": round(weights[buckets == number].sum())}
            yield "buckets", row | {"example_score": typical and typical["score"]}, typical
            if cut is not None and abs(cut) < EMPTY_BUCKET_CUT:
                within = buckets[ranked] <= number
                for index in (*ranked[within][-NEAREST:], *ranked[~within][:NEAREST]):
                    side = {"value": float(scores[index]), "passed": bool(buckets[index] <= number)}
                    yield "examples", {"stage": "buckets", "threshold": name} | side, at(index)

    def _scored_rows(self, objects: Objects) -> pa.Table:
        model, views, stride = self._model, self._views, rows_in(self._views) // MOST_ROWS + 1
        score = f"{identifier(model.name)}.{identifier(self._cuts.score)}::DOUBLE"
        group = located(model.bucket_group or "NULL", model.folder)[0]
        quoted = quotable(views)
        parts = {
            "_part": [view.part.id for view in views],
            "weight": [weight * stride for _, weight in self._sampled],
            "quotable": [view.part.id in quoted for view in views],
        }
        with connect(memory_share=0.25) as connection, explained(f"buckets of {model.name}"):
            models = with_group_models([model])
            rows = corpus_sql(connection, objects, self._ledger, self._corpus, views, models)
            connection.register("sampled", pa.table(parts))
            return connection.sql(
                f'SELECT * FROM (SELECT {score} AS score, ({group})::VARCHAR AS "group", _part, '
                f"_row, _place, {trained_on(self._version)} AS trained FROM ({rows}) "
                f"WHERE NOT _duplicate AND isfinite({score}) AND _row % {stride} = 0) "
                "JOIN sampled USING (_part) ORDER BY _place + _row"
            ).to_arrow_table()


def _add_quoting(survey: Survey, table: str, row: dict[str, Any], quote: Quote) -> None:
    if table == "examples":
        survey.add_example(quote, **row)
    else:
        survey.add(table, **row, example=quote.text)
