"""Two models on the same rows: paired differences, and the rows that moved most."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Arrays, Float64Array, Int64Array
from gramline.core.batches import source_of
from gramline.core.errors import InputError, unknown
from gramline.core.progress import track
from gramline.core.threads import parallel_map
from gramline.models import operations
from gramline.models.contract import Model
from gramline.models.dataset import Dataset
from gramline.models.metrics import Metric, Tally
from gramline.models.roles import Columns

SHOWN_CHARACTERS = 200
_KEPT_PER_SHOWN = 20  # Candidates for each row that is shown. `_Movers` says why.
# Metrics that depend on a model's vocabulary: on which words count, or what an unknown one costs.
_BY_VOCABULARY = ("perplexity", "perplexity_known", "oov_recall")


class Difference(NamedTuple):
    metric: str
    a: float
    b: float
    difference: float  # b - a, with its 95% interval from low to high.
    low: float
    high: float
    n: int
    higher_is_better: bool
    better: str | None  # "a", "b" or "neither". None where the comparison is unfair.


class Moved(NamedTuple):
    metric: str
    better: str
    effect: float  # How A's metric would change if this row alone had B's result.
    source: str | None
    row: int  # From 1, within its source.
    a: float  # The metric on this row alone.
    b: float
    input: str
    output_a: str
    output_b: str


class Comparison(NamedTuple):
    metrics: list[Difference]
    moved: list[Moved]
    warnings: list[str]


class _Piece(NamedTuple):
    rows: pa.RecordBatch
    source: str | None
    first: int  # The number of its first row.


def compare(
    a: Model[Any],
    b: Model[Any],
    batches: Iterable[pa.RecordBatch],
    columns: Columns,
    rows: int = 5,
    metric: str | None = None,
) -> Comparison:
    """One pass, in constant memory. Up to `rows` are kept for each direction of `metric`."""
    shared = _shared_metrics(a, b, metric)
    if rows < 0:
        raise InputError(f"The number of rows to show cannot be {rows}. Give 0 or more.")
    tally_a, tally_b, movers = Tally(shared), Tally(shared), _Movers(rows)
    one_sided_rows, differing = 0, set[str]()

    def measure(piece: _Piece) -> tuple[_Piece, Arrays, Arrays]:
        of_a, of_b = (operations.statistics(model, piece.rows, columns) for model in (a, b))
        return piece, of_a, of_b

    pieces = track(_numbered(a, batches), "Comparing", lambda piece: len(piece.rows))
    for piece, all_of_a, all_of_b in parallel_map(measure, pieces):
        of_a, of_b, dropped = _in_common(all_of_a, all_of_b, shared, len(piece.rows))
        one_sided_rows += dropped
        differing |= {name for name in of_a if (of_a[name] != of_b[name]).any()}
        tally_a.add(of_a)
        tally_b.add(of_b)
        movers.add(piece, of_a, of_b, tally_a)

    measured = [m for m in tally_a.measured if m in tally_b.measured]
    if not measured:
        raise InputError("The input has no rows that both models can be evaluated on.")
    unfair = unfair_metrics(a, b, measured, differing)
    warnings = [
        f"{', '.join(name for name in unfair if unfair[name] == reason)}: not comparable. {reason}"
        for reason in dict.fromkeys(unfair.values())
    ]
    if one_sided_rows:
        warnings.append(
            f"Rows that only one of the models can score are left out: {one_sided_rows:,}."
        )
    ranked = _ranking_metric(measured, unfair, metric)
    return Comparison(
        metrics=[_difference(m, tally_a, tally_b, fair=m.name not in unfair) for m in measured],
        moved=list(movers.describe(ranked, tally_a, a, b, columns)),
        warnings=warnings,
    )


def _shared_metrics(a: Model[Any], b: Model[Any], wanted: str | None) -> list[Metric]:
    """Equal names are not enough: a topic model's perplexity is not a language model's."""
    shared = [metric for metric in a.metrics if metric in b.metrics]
    if not shared:
        raise InputError(
            f"These {a.kind} and {b.kind} models have no metric in common. "
            "Compare models that do the same job."
        )
    if wanted is not None and wanted not in (names := [metric.name for metric in shared]):
        raise unknown("metric", wanted, names)
    return shared


def _ranking_metric(measured: list[Metric], unfair: dict[str, str], wanted: str | None) -> Metric:
    if wanted is None:
        return next((metric for metric in measured if metric.name not in unfair), measured[0])
    for metric in measured:
        if metric.name == wanted:
            return metric
    names = ", ".join(metric.name for metric in measured)
    raise InputError(f"These rows give no value for {wanted}. They give: {names}.")


def _numbered(model: Model[Any], batches: Iterable[pa.RecordBatch]) -> Iterator[_Piece]:
    source, first = None, 1
    for rows in operations.pieces(model, batches):
        if source_of(rows) != source:
            source, first = source_of(rows), 1
        if len(rows):
            yield _Piece(rows, source, first)
            first += len(rows)


def _in_common(a: Arrays, b: Arrays, shared: list[Metric], rows: int) -> tuple[Arrays, Arrays, int]:
    """Both models' statistics without the rows that only one scores, and how many those were."""
    names = list(dict.fromkeys(name for metric in shared for name in metric.statistics))
    table_a = np.array([a.get(name, np.zeros(rows)) for name in names])
    table_b = np.array([b.get(name, np.zeros(rows)) for name in names])
    one_sided = table_a.any(axis=0) != table_b.any(axis=0)
    table_a[:, one_sided] = table_b[:, one_sided] = 0
    of_a, of_b = dict(zip(names, table_a, strict=True)), dict(zip(names, table_b, strict=True))
    return of_a, of_b, int(one_sided.sum())


def _difference(metric: Metric, a: Tally, b: Tally, fair: bool) -> Difference:
    _, difference, low, high, n = b.minus(a, metric)
    better = "neither"
    if low > 0 or high < 0:
        better = "b" if (low > 0) == metric.higher_is_better else "a"
    return Difference(
        metric=metric.name,
        a=float(metric.of(a.totals)),
        b=float(metric.of(b.totals)),
        difference=difference,
        low=low,
        high=high,
        n=n,
        higher_is_better=metric.higher_is_better,
        better=better if fair else None,
    )


def lossy_differences(a: Model[Any], b: Model[Any]) -> list[str]:
    """The parameters that hide part of the input, such as `lowercase`, in which the two differ."""
    of_a, of_b = (
        {name: value for name, value in model.params.lossy().items() if value} for model in (a, b)
    )
    return sorted(name for name in of_a | of_b if of_a.get(name) != of_b.get(name))


def unfair_metrics(
    a: Model[Any], b: Model[Any], metrics: list[Metric], differing: set[str]
) -> dict[str, str]:
    """The metrics that would reward a model for seeing less, each with the reason.

    `differing` names the statistics in which the two models differ on some row.
    """
    hidden, reasons = lossy_differences(a, b), {}
    for metric in metrics:
        by_vocabulary = metric.name in _BY_VOCABULARY
        for_gate = metric in (a.metrics[0], b.metrics[0])
        if hidden and (by_vocabulary or for_gate or "oov" in metric.statistics):
            reasons[metric.name] = (
                f"The models differ in {', '.join(hidden)}, so one has less to predict. "
                "Train both with the same normaliser."
            )
        elif by_vocabulary:
            if differing & {"oov", metric.statistics[-1]}:
                reasons[metric.name] = (
                    "The models know different words, and one that knows fewer can look better."
                )
        elif for_gate and (obstacle := _obstacle(a, b)):
            reasons[metric.name] = obstacle
    return reasons


def _obstacle(a: Model[Any], b: Model[Any]) -> str | None:
    """What the kind itself says against comparing the two, as they are, by its first metric."""

    def training_rows() -> Iterable[pa.RecordBatch]:
        # Refitting either model on the rows under test would favour it.
        raise InputError(
            "The models measure rows in different spaces. "
            "A project's gate can compare them, since it has their training rows."
        )

    try:
        # Either model may hand its rows to others, so each is asked in turn.
        for inner_a, counterpart in a.pairs_with(b):
            for inner_b, _ in counterpart.pairs_with(inner_a):
                if type(inner_a) is type(inner_b):
                    inner_b.contenders(inner_a, Dataset(training_rows, inner_b.state.columns))
    except InputError as error:
        return str(error)
    return None


class _Movers:
    """The rows that may turn out to have moved most, in any metric.

    A row's effect depends on the totals, which are known only at the end. Rows are therefore ranked
    by the totals so far. That is exact for a ratio whose denominator both models share, and close
    for other metrics, such as BLEU. So many more rows are kept than will be shown.
    """

    def __init__(self, shown: int) -> None:
        self._shown, self._kept = shown, _KEPT_PER_SHOWN * shown
        self._rows: list[_Piece] = []
        self._a: Arrays = {}
        self._b: Arrays = {}

    def add(self, piece: _Piece, a: Arrays, b: Arrays, tally: Tally) -> None:
        self._a = {name: np.append(self._a.get(name, []), a[name]) for name in a}
        self._b = {name: np.append(self._b.get(name, []), b[name]) for name in b}
        chosen = np.zeros(len(self._rows) + len(piece.rows), bool)
        for metric in tally.measured:
            effects = self._effects(metric, tally)
            chosen[_largest(effects, self._kept)] = chosen[_largest(-effects, self._kept)] = True
        old, new = np.split(chosen, [len(self._rows)])
        self._rows = [self._rows[i] for i in np.flatnonzero(old)] + [
            # A slice would keep the whole batch in memory.
            _Piece(piece.rows.take(pa.array([i])), piece.source, piece.first + i)
            for i in np.flatnonzero(new).tolist()
        ]
        self._a = {name: values[chosen] for name, values in self._a.items()}
        self._b = {name: values[chosen] for name, values in self._b.items()}

    def _effects(self, metric: Metric, tally: Tally) -> Float64Array:
        totals = tally.totals
        with np.errstate(invalid="ignore"):
            swapped = {n: totals[n] + (self._b[n] - self._a[n]) for n in metric.statistics}
            effects: Float64Array = metric.of(swapped) - metric.of(totals)
        return np.where(np.isnan(effects), 0, effects)

    def describe(
        self, metric: Metric, tally: Tally, a: Model[Any], b: Model[Any], columns: Columns
    ) -> Iterator[Moved]:
        effects = self._effects(metric, tally)
        gains = effects if metric.higher_is_better else -effects
        values_a, values_b = metric.of(self._a), metric.of(self._b)
        for better, sign in (("b", 1), ("a", -1)):
            for i in _largest(sign * gains, self._shown):
                row, source, number = self._rows[i]
                yield Moved(
                    metric=metric.name,
                    better=better,
                    effect=float(effects[i]),
                    source=source,
                    row=number,
                    a=float(values_a[i]),
                    b=float(values_b[i]),
                    input=_input(a, row, columns),
                    output_a=_output(a, row, columns),
                    output_b=_output(b, row, columns),
                )


def _largest(values: Float64Array, most: int) -> Int64Array:
    """The places of the largest positive values, earlier ones first among equals."""
    places = np.flatnonzero(values > 0)
    if 0 < most < len(places):
        places = places[values[places] >= np.partition(values[places], -most)[-most]]
    return places[np.argsort(-values[places], kind="stable")[:most]]


def _input(model: Model[Any], row: pa.RecordBatch, columns: Columns) -> str:
    (values,) = operations.bind_for(model, row, columns, gold=True).to_pylist()
    return " | ".join(_text(v) for v in values.values() if not isinstance(v, bytes | None))


def _output(model: Model[Any], row: pa.RecordBatch, columns: Columns) -> str:
    added = operations.added_columns(model, row, columns, model.options_type())
    return _text(added[model.main_output][0].as_py())


def _text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, list):
        value = " ".join(map(_text, value[:SHOWN_CHARACTERS]))
    text = f"{value:.6g}" if isinstance(value, float) else str(value)
    return shortened(text, SHOWN_CHARACTERS)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
