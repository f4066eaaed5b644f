"""Adds up the notes on a sample of parts into rows of the report tables."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import Any, TypeVar

import numpy as np

from gramline.cleaning.cuts import Threshold
from gramline.cleaning.registry import Entry
from gramline.core.arrays import Float64Array
from gramline.workspace.survey.notes import EXAMPLES, NEAREST, Notes, Side, Spread
from gramline.workspace.survey.quotes import Quote, shown

T = TypeVar("T")
Row = dict[str, Any]
Sampled = list[tuple[Notes, float]]  # Each with how many parts it stands for.
Weighted = tuple[Float64Array, Float64Array]  # Values, and how many rows each stands for.

BINS = 40
MOST_VALUES = 30  # Of one subject.
_ALIKE = 100  # Quotes that share this many first characters count as one.
_LOG_RATIO = 8  # Bins grow geometrically if the values span this ratio.
_OUTLIERS = 0.005  # This share at each end is counted in the outermost bins.
# By table, the columns that quote the corpus.
_QUOTING = {"examples": ["text", "url", "original"], "tallies": ["value"], "buckets": ["example"]}


class Survey:
    """Rows for the report tables about one corpus, or one of its exports or models."""

    def __init__(self, **place: str | None) -> None:
        self._place = place
        self._tables: dict[str, list[Row]] = defaultdict(list)

    def add(self, table: str, **row: Any) -> None:
        self._tables[table].append(self._place | row)

    def add_example(self, quote: Quote, **row: Any) -> None:
        quoted = {name: getattr(quote, name) for name in Quote.__struct_fields__}
        self.add("examples", **quoted | row)

    def add_dropped(self, stage: str, reason: str, parts: Iterable[Notes]) -> None:
        """Takes rows from each part in turn."""
        quotes = [[n.quotes.get(row) for row in n.dropped.get(reason, ())] for n in parts]
        in_turn = [quote for turn in zip_longest(*quotes) for quote in turn if quote]
        for quote in _distinct(in_turn, lambda quote: quote)[:EXAMPLES]:
            self.add_example(quote, stage=stage, reason=reason)

    def add_tally(
        self, subject: str, rows: Counter[str], kept: Counter[str] | None, estimated: bool
    ) -> None:
        for value, count in rows.most_common(MOST_VALUES):
            counts = {"rows": round(count), "kept": None if kept is None else round(kept[value])}
            self.add("tallies", subject=subject, value=value, estimated=estimated, **counts)

    def add_thresholds(self, sampled: Sampled) -> None:
        spreads: dict[tuple[str, Threshold], list[tuple[Spread, Notes, float]]] = defaultdict(list)
        for notes, weight in sampled:
            for spread in notes.spreads:
                spreads[spread.stage, spread.threshold].append((spread, notes, weight))
        names: Counter[tuple[str, str]] = Counter()
        for (stage, threshold), parts in spreads.items():
            names[stage, threshold.name] += 1  # A cleaner may be in the list twice.
            turn = names[stage, threshold.name]
            name = threshold.name + (f" ({turn})" if turn > 1 else "")
            self._add_threshold({"stage": stage, "threshold": name}, threshold, parts)

    def _add_threshold(
        self, key: Row, threshold: Threshold, parts: list[tuple[Spread, Notes, float]]
    ) -> None:
        passing = _weighted((spread.passing, weight) for spread, _, weight in parts)
        failing = _weighted((spread.failing, weight) for spread, _, weight in parts)
        alone = round(sum(spread.failing_alone * weight for spread, _, weight in parts))
        estimated = any(weight > 1 for *_, weight in parts)
        self.add_distribution(
            key, threshold, passing, failing, failing_alone=alone, estimated=estimated
        )
        for passed in (True, False):
            near = [
                (row, notes.quotes[row.row])
                for spread, notes, _ in parts
                for row in (spread.passing if passed else spread.failing).nearest
                if row.row in notes.quotes
            ]
            near.sort(key=lambda pair: pair[0])
            for row, quote in _distinct(near, lambda pair: pair[1])[:NEAREST]:
                self.add_example(quote, **key, value=row.value, passed=passed)

    def add_distribution(
        self,
        key: Row,
        threshold: Threshold,
        passing: Weighted,
        failing: Weighted,
        *,
        failing_alone: int,
        estimated: bool,
    ) -> None:
        values, weights = map(np.concatenate, zip(passing, failing, strict=True))
        if not len(values):
            return
        self.add(
            "thresholds",
            **key,
            measure=threshold.measure,
            passes=threshold.passes,
            cut=threshold.cut,
            rows=round(weights.sum()),
            failing=round(failing[1].sum()),
            failing_alone=failing_alone,
            estimated=estimated,
        )
        edges = bin_edges(values, weights, [threshold.cut])
        counts = binned(*passing, edges), binned(*failing, edges)
        for low, high, passed, failed in zip(edges, edges[1:], *counts, strict=False):
            if passed or failed:
                self.add("distributions", **key, low=low, high=high, passing=passed, failing=failed)

    def tables(self, masks: Sequence[Entry]) -> dict[str, list[Row]]:
        """All corpus text leaves through here, masked and shortened."""
        for table, columns in _QUOTING.items():
            cells = [
                (row, name) for row in self._tables[table] for name in columns if row.get(name)
            ]
            texts = shown((row[name] for row, name in cells), masks)
            for (row, name), text in zip(cells, texts, strict=True):
                row[name] = text
        return self._tables


def _distinct(items: list[T], quote_of: Callable[[T], Quote]) -> list[T]:
    """The first of each that start alike, since a copy teaches nothing new."""
    firsts: dict[str, T] = {}
    for item in items:
        firsts.setdefault((quote_of(item).text or quote_of(item).url or "")[:_ALIKE], item)
    return list(firsts.values())


def _weighted(sides: Iterable[tuple[Side, float]]) -> Weighted:
    """The sides' quantiles, with how many rows each stands for."""
    values, weights = [np.zeros(0)], [np.zeros(0)]
    for side, weight in sides:
        if side.rows:
            values.append(np.frombuffer(side.quantiles, np.float32).astype(np.float64))
            weights.append(np.full(len(values[-1]), weight * side.rows / len(values[-1])))
    return np.concatenate(values), np.concatenate(weights)


def bin_edges(values: Float64Array, weights: Float64Array, cuts: list[float]) -> list[float]:
    """Bins for all but the extremes. They reach any cut that has rows on both sides of it."""
    order = np.argsort(values)
    shares = np.cumsum(weights[order]) / weights.sum()
    ends = values[order][np.searchsorted(shares, [_OUTLIERS, 1 - _OUTLIERS])].tolist()
    inner = [cut for cut in cuts if values.min() <= cut <= values.max()]
    low, high = min(ends + inner), max(ends + inner)
    edges: Float64Array
    if (values == values.round()).all() and high - low < BINS and abs(high) < 2**50:
        edges = np.arange(np.floor(low) - 0.5, np.ceil(high) + 1)  # One bin for each whole number.
    elif low > 0 and high > _LOG_RATIO * low:
        edges = np.geomspace(low, high, BINS + 1)
    else:
        if high == low:  # The bins still need some width.
            high = low + max(abs(low), 1) * 1e-2
        edges = np.linspace(low, high, BINS + 1)
    return list(edges.tolist())


def binned(values: Float64Array, weights: Float64Array, edges: list[float]) -> list[int]:
    """Whole numbers of rows, rounded so that they still add up."""
    counts = np.histogram(values.clip(edges[0], edges[-1]), edges, weights=weights)[0]
    return list(np.diff(np.cumsum(counts).round(), prepend=0).astype(int).tolist())
