"""Shows where `similarity` cuts: the near copies that went, and the closest rows that stayed."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.cleaning.cuts import Threshold
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import ORIGINAL, PART, ROW, duplicate_rows, read_table
from gramline.storage.store.views import View, ids_of, part_ids_of
from gramline.workspace.items import ProjectCorpus
from gramline.workspace.row_keys import first_names, texts_in
from gramline.workspace.survey.notes import NEAREST
from gramline.workspace.survey.quotes import Quote, read_quotes
from gramline.workspace.survey.sampling import MOST_PARTS, sample
from gramline.workspace.survey.tables import Survey, Weighted

SEARCHED_PARTS, SEARCHED_BYTES = 8, 8 << 20
MARGIN = 0.2  # How far under the cut rows are looked for. MinHash proposes few pairs below that.

_KEY = {"stage": "deduplicate", "threshold": "similarity"}
_ORIGINAL_PART, _ORIGINAL_ROW, _SIMILARITY = ORIGINAL
# Each row with an earlier row that it resembles, and how many such pairs it stands for.
_PAIRS = pa.schema(
    {PART: pa.string(), ROW: pa.int64(), _ORIGINAL_PART: pa.string(), _ORIGINAL_ROW: pa.int64()}
    | {_SIMILARITY: pa.float64(), "weight": pa.float64()}
)


class SimilaritySurvey:
    """Choosing the parts needs only the ledger."""

    def __init__(self, corpus: ProjectCorpus, views: list[View], cut: float) -> None:
        self._corpus, self._cut = corpus, cut
        self._views = dict(zip(part_ids_of(views), views, strict=True))
        weights = sample(views, [view.duplicates for view in views], MOST_PARTS)
        self._with_duplicates = [(views[place], weight) for place, weight in weights.items()]
        chosen = list(sample(views, [view.part.rows for view in views], SEARCHED_PARTS))
        sizes = np.cumsum([views[place].part.bytes for place in chosen])
        fitting = max(int((sizes <= SEARCHED_BYTES).sum()), 1)
        self._searched = [views[place] for place in sorted(chosen[:fitting])]

    def identity(self) -> list[object]:
        return [
            self._cut,
            ids_of(view for view, _ in self._with_duplicates),
            ids_of(self._searched),
        ]

    def add_to(self, survey: Survey, objects: Objects) -> None:
        passing, failing = (
            pa.concat_tables([_PAIRS.empty_table(), *pieces])
            for pieces in (self._near_misses(objects), self._near_copies(objects))
        )
        weights = failing["weight"].to_numpy()
        survey.add_distribution(
            _KEY,
            Threshold("similarity", "Likeness to an earlier row", "<", self._cut),
            _weighted(passing),
            _weighted(failing),
            failing_alone=round(weights.sum()),
            estimated=bool((weights > 1).any()),
        )
        for passed, pairs in ((True, passing), (False, failing)):
            order = "descending" if passed else "ascending"
            for pair in pairs.sort_by([(_SIMILARITY, order)])[:NEAREST].to_pylist():
                quote = self._quote(objects, pair[PART], pair[ROW])
                original = None
                if pair[_ORIGINAL_PART] in self._views:
                    original = self._quote(objects, pair[_ORIGINAL_PART], pair[_ORIGINAL_ROW]).text
                shown = {"value": pair[_SIMILARITY], "original": original}
                survey.add_example(quote, **_KEY, **shown, passed=passed)

    def _quote(self, objects: Objects, part: str, row: int) -> Quote:
        columns = first_names(self._corpus.columns)
        return read_quotes(objects, self._views[part], [row], columns)[row]

    def _near_copies(self, objects: Objects) -> Iterator[pa.Table]:
        """Identical rows are left out, since no threshold would keep them."""
        for view, weight in self._with_duplicates:
            assert view.duplicate_rows and view.duplicate_rows.file
            copies = read_table(objects, view.duplicate_rows.file)
            copies = copies.filter(pc.less(copies[_SIMILARITY], 1))
            columns = [
                pa.repeat(view.part.id, len(copies)),
                copies[ROW],
                *map(copies.column, ORIGINAL),
            ]
            yield pa.table([*columns, np.full(len(copies), weight)], _PAIRS.names).cast(_PAIRS)

    def _near_misses(self, objects: Objects) -> Iterator[pa.Table]:
        """No record has the rows that stayed, so a few parts are searched with a lower cut."""
        from gramline.cleaning.duplicates import Nearness, find_originals

        if not (views := self._searched):
            return
        near = Nearness(self._cut - MARGIN, partial(texts_in, objects, self._corpus.keying))
        whole = [view._replace(duplicate_rows=None) for view in views]
        starts, distances, similarities = find_originals(objects, whole, near)
        is_kept = ~np.concatenate([duplicate_rows(objects, view) for view in views])
        places = np.flatnonzero(is_kept & (distances > 0) & (similarities < self._cut))
        part_ids, columns = pa.array(part_ids_of(views)), []
        for side in (places, places - distances[places]):
            owners = np.searchsorted(starts, side, "right") - 1
            columns += [part_ids.take(owners), side - starts[owners]]
        columns += [similarities[places], np.ones(len(places))]
        yield pa.table(columns, _PAIRS.names).cast(_PAIRS)


def _weighted(pairs: pa.Table) -> Weighted:
    return pairs[_SIMILARITY].to_numpy(), pairs["weight"].to_numpy()
