"""What became of the rows of a corpus or an export: stage by stage, over time, and by example."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Float64Array
from gramline.reports.page.charts import COLOURS, OTHERS, Chart
from gramline.reports.page.drawings import Span
from gramline.reports.page.thresholds import Cut, cuts_of
from gramline.reports.page.wording import day, percent
from gramline.reports.state import ProjectState
from gramline.reports.tables.fates import DEDUPLICATE, KEPT, NOT_EXPORTED, SET_ASIDE
from gramline.reports.tables.records import Row, grouped, rows, where

MOST_COLUMNS = 60
MOST_REASONS = 40
_DAY = 86_400
_AFTER_CLEANING = 1000  # Added to an export's positions, to put them after its corpus's.
_LEFT = "Kept"
# Our own stages and reasons. Any other stage is a cleaner, and any other reason a condition.
_LABELS = {
    "bad row": "Bad rows",
    "forgotten": "Forgotten",
    "forget: forgotten": "Forgotten",
    "discarded": "Discarded batches",
    "not cleaned yet": "Not cleaned yet",
    "clean: no input is left": "Nothing left after cleaning",
    "duplicate": "Duplicates",
    SET_ASIDE: "Set aside under an alert",
    NOT_EXPORTED: "Not exported yet",
    "over the budget": "Over the budget",
}
_CLEANERS = {
    "html": "No text in the page",
    "language": "Other or unsure language",
    "classify": "Classifier's score",
    "gopher-repetition": "Repetitive text",
    "gopher-quality": "Not like prose",
    "c4": "Code and stubs",
    "fineweb-quality": "Short or repeated lines",
    "fineweb": "Quality rules",
    "boilerplate": "Only boilerplate",
    "blocklist": "On a blocklist",
    "decontaminate": "Holds a benchmark item",
    "where": "Fails a condition",
    "python": "Your function",
}


class Reason(NamedTuple):
    title: str
    source: str  # The cleaner and its rule set, or the condition.
    rows: int
    colour: str
    examples: list[Row]


class Stage(NamedTuple):
    title: str
    name: str  # The cleaner or the condition, as the project has it.
    rows: int
    left: int  # After it.
    colour: str


def seconds_of(times: pa.ChunkedArray) -> Float64Array:
    return np.asarray(times.cast(pa.int64()).fill_null(0), np.float64) / 1000


@dataclass
class Funnel:
    """An export's goes on from where its corpus's ends."""

    state: ProjectState
    corpus: str
    export: str | None = None

    @cached_property
    def _table(self) -> pa.Table:
        """Its rows of `funnel` with their batches' times, and a `fate` that numbers `_fates`."""
        table = where(self.state.tables["funnel"], corpus=self.corpus)
        own = table.filter(table["export"].is_null())
        batches = where(self.state.tables["batches"], corpus=self.corpus)
        if self.export:
            later = where(table, export=self.export)
            later = _with(later, "position", pc.add(later["position"], _AFTER_CLEANING))
            own = _less_stand_ins(own, later)
            own = pa.concat_tables([own.filter(pc.not_equal(own["stage"], KEPT)), later])
        else:
            waiting = pc.is_in(own["batch"], where(batches, status="waiting")["batch"])
            aside = pc.and_(waiting, own["reason"].is_null())
            own = _with(own, "reason", pc.if_else(aside, SET_ASIDE, own["reason"]))
        arrived = batches["arrived"].take(pc.index_in(own["batch"], batches["batch"]))
        key = pc.binary_join_element_wise(own["stage"], own["reason"].fill_null(""), "\n")
        fate = key.combine_chunks().dictionary_encode().indices
        return own.append_column("arrived", arrived).append_column("fate", fate)

    @cached_property
    def _fates(self) -> list[Row]:
        """Each stage and reason with its rows and its stage's label, in the order of work."""
        sums = self._table.group_by(["fate", "stage", "reason"], use_threads=False)
        fates = rows(sums.aggregate([("rows", "sum"), ("position", "min")]), "position_min")
        for fate in fates:
            fate.label = _label(fate.stage, fate.reason)
        return fates

    @property
    def read(self) -> int:
        return sum(fate.rows_sum for fate in self._fates)

    @property
    def kept(self) -> int:
        return sum(fate.rows_sum for fate in self._fates if fate.reason is None)

    @property
    def span(self) -> Span:
        return Span(0, self.read)

    @cached_property
    def stages(self) -> list[Stage]:
        """Those that took any row. The largest have colours of their own."""
        losses = grouped((fate for fate in self._fates if fate.reason is not None), "label")
        taken = {label: sum(fate.rows_sum for fate in fates) for label, fates in losses.items()}
        largest = sorted(taken, key=lambda label: -taken[label])[: COLOURS - 1]
        coloured = [label for label in taken if label in largest]
        stages, left = [], self.read
        for label, amount in taken.items():
            left -= amount
            colour = f"c{coloured.index(label) + 1}" if label in coloured else "quiet"
            stages.append(Stage(label[0], label[1], amount, left, colour))
        return stages

    def reasons(self) -> list[Reason]:
        """Commonest first. An export leaves those of the cleaners to its corpus's page."""
        quoted = where(self.state.tables["examples"], corpus=self.corpus)
        quoted = quoted.filter(quoted["threshold"].is_null())
        examples = grouped(rows(quoted), "export", "reason")
        colours = {(stage.title, stage.name): stage.colour for stage in self.stages}
        reasons = []
        for fate in self._fates:
            if fate.reason is None or (self.export and fate.stage != "export"):
                continue
            title, source = fate.label
            if source == fate.stage:  # A cleaner, whose reason reads "fineweb: c4: curly bracket".
                source, _, title = fate.reason.rpartition(": ")
                title = f"{title[:1].upper()}{title[1:]}"
                if fate.stage in ("where", "python"):
                    title, source = fate.label[0], fate.reason.partition(": ")[2]
            shown = examples.get((self.export, fate.reason)) or examples.get(
                (None, fate.reason), []
            )
            reasons.append(Reason(title, source, fate.rows_sum, colours[fate.label], shown))
        return sorted(reasons, key=lambda reason: -reason.rows)[:MOST_REASONS]

    def cuts(self) -> list[Cut]:
        return cuts_of(self.state, self.corpus, self.export)

    def over_time(self) -> Chart | None:
        """A column for each day, or for each batch if all are of one day. Long spans are pooled."""
        table = self._table.filter(self._table["arrived"].is_valid())
        days, batches = seconds_of(table["arrived"]) // _DAY, table["batch"].to_numpy()
        if len(np.unique(batches)) < 2:
            return None
        by_day = days.min() < days.max()
        places = days if by_day else batches
        pooled = int(places.max() - places.min()) // MOST_COLUMNS + 1
        starts, columns = np.unique(places - (places - places.min()) % pooled, return_inverse=True)

        coloured = [stage for stage in self.stages if stage.colour != "quiet"]
        titles = Counter(stage.title for stage in coloured)
        names = {(s.title, s.name): s.title if titles[s.title] == 1 else s.name for s in coloured}
        chart = Chart(
            "Day by day" if by_day else "Batch by batch", "" if by_day else "batch", "rows"
        )
        chart.x_scale, chart.y_scale = "time" if by_day else "integer", "integer"
        chart.legend[_LEFT] = "c0"
        chart.legend |= {names[stage.title, stage.name]: stage.colour for stage in coloured}
        heights: dict[str, Float64Array] = defaultdict(lambda: np.zeros(len(starts)))
        heights |= {name: np.zeros(len(starts)) for name in (_LEFT, *reversed(names.values()))}
        fate_of, amounts = table["fate"].to_numpy(), table["rows"].to_numpy()
        for fate in self._fates:
            name = _LEFT if fate.reason is None else names.get(fate.label, OTHERS)
            sums = np.bincount(columns, amounts * (fate_of == fate.fate), len(starts))
            heights[name] += sums

        def tooltip(column: int) -> str:
            first, last = int(starts[column]), int(starts[column]) + pooled - 1
            ends = [_day_name(n) if by_day else f"batch {n}" for n in dict.fromkeys([first, last])]
            total = sum(values[column] for values in heights.values())
            lines = [
                f"{name}: {values[column]:,.0f} ({percent(values[column] / total)})"
                for name, values in heights.items()
                if values[column]
            ]
            return "\n".join([" to ".join(ends), *lines])

        unit = _DAY if by_day else 1
        centres, tips = (starts + (pooled - 1) / 2) * unit, list(map(tooltip, range(len(starts))))
        chart.stack(heights, centres, pooled * unit, tips)
        return chart


def _less_stand_ins(own: pa.Table, exported: pa.Table) -> pa.Table:
    """A corpus's rows of `funnel`, less the duplicates that an export takes for their originals."""

    def rows_in_batch(table: pa.Table) -> Float64Array:
        sums = table.group_by("batch").aggregate([("rows", "sum")])
        found = sums["rows_sum"].take(pc.index_in(own["batch"], sums["batch"]))
        return np.asarray(found.fill_null(0), np.float64)

    amounts = own["rows"].to_numpy()
    extra = (rows_in_batch(exported) - rows_in_batch(where(own, stage=KEPT))).clip(0, amounts)
    left = amounts - extra.astype(np.int64) * pc.equal(own["stage"], DEDUPLICATE).to_numpy()
    return _with(own, "rows", pa.array(left)).filter(left > 0)


def _label(stage: str, reason: str | None) -> tuple[str, str]:
    """A stage in plain words, and its name in the project if it has one."""
    if reason is None or reason in _LABELS:
        return _LABELS.get(reason or "", _LEFT), ""
    if stage == "export":
        return _CLEANERS["where"], reason.removeprefix("not ")
    return _CLEANERS.get(stage, "Dropped"), stage


def _day_name(number: int) -> str:
    return day(datetime.fromtimestamp(number * _DAY, UTC))


def _with(table: pa.Table, name: str, column: pa.ChunkedArray) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, column)
