"""What became of the rows of a corpus or an export: stage by stage, over time, and by example."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, Float64Array
from gramline.reports.page.charts import COLOURS, OTHERS, Chart
from gramline.reports.page.drawings import Span
from gramline.reports.page.names import KEPT_TITLE, Label, reason_label, stage_label
from gramline.reports.page.thresholds import Cut, cuts_of
from gramline.reports.page.wording import day, percent
from gramline.reports.state import ProjectState
from gramline.reports.tables.fates import DEDUPLICATE, KEPT, SET_ASIDE
from gramline.reports.tables.records import Row, grouped, rows, where, with_column
from gramline.workspace.days import DAY_SECONDS

MOST_COLUMNS = 60
MOST_REASONS = 40
_AFTER_CLEANING = 1000  # Added to an export's positions, to put them after its corpus's.


class Reason(NamedTuple):
    label: Label
    rows: int
    colour: str
    examples: list[Row]


class Stage(NamedTuple):
    label: Label
    rows: int
    left: int  # After it.
    colour: str


def seconds_of(times: pa.ChunkedArray) -> Float64Array:
    return np.asarray(times.cast(pa.int64()).fill_null(0), np.float64) / 1000


@dataclass
class Funnel:
    """Of a corpus, or of an export. An export's has its corpus's stages, and then its own."""

    state: ProjectState
    corpus: str
    export: str | None = None

    @cached_property
    def _table(self) -> pa.Table:
        """Its rows of `funnel`, with `arrived`, and a number `fate` for each stage and reason."""
        funnel = where(self.state.tables["funnel"], corpus=self.corpus)
        batches = where(self.state.tables["batches"], corpus=self.corpus)
        table = funnel.filter(funnel["export"].is_null())
        if self.export:
            table = _followed_by(table, where(funnel, export=self.export))
        else:
            is_waiting = pc.is_in(table["batch"], where(batches, status="waiting")["batch"])
            is_aside = pc.and_(is_waiting, table["reason"].is_null())
            table = with_column(table, "reason", pc.if_else(is_aside, SET_ASIDE, table["reason"]))
        arrived = batches["arrived"].take(pc.index_in(table["batch"], batches["batch"]))
        key = pc.binary_join_element_wise(table["stage"], table["reason"].fill_null(""), "\n")
        fate = key.combine_chunks().dictionary_encode().indices
        return table.append_column("arrived", arrived).append_column("fate", fate)

    @cached_property
    def _fates(self) -> list[Row]:
        """Each stage and reason with its rows and its stage's label, in the order of work."""
        sums = self._table.group_by(["fate", "stage", "reason"], use_threads=False)
        fates = rows(sums.aggregate([("rows", "sum"), ("position", "min")]), "position_min")
        for fate in fates:
            fate.label = stage_label(fate.stage, fate.reason)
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
            stages.append(Stage(label, rows=amount, left=left, colour=colour))
        return stages

    def reasons(self) -> list[Reason]:
        """Commonest first. An export shows only its own, since its corpus's page has the rest."""
        quoted = where(self.state.tables["examples"], corpus=self.corpus)
        quoted = quoted.filter(quoted["threshold"].is_null())
        examples = grouped(rows(quoted), "export", "reason")
        colours = {stage.label: stage.colour for stage in self.stages}
        reasons = []
        for fate in self._fates:
            if fate.reason is None or (self.export and fate.stage != "export"):
                continue
            shown = examples.get((self.export, fate.reason)) or examples.get((None, fate.reason))
            label = reason_label(fate.stage, fate.reason)
            reasons.append(Reason(label, fate.rows_sum, colours[fate.label], shown or []))
        return sorted(reasons, key=lambda reason: -reason.rows)[:MOST_REASONS]

    def cuts(self) -> list[Cut]:
        return cuts_of(self.state, self.corpus, self.export)

    def over_time(self) -> Chart | None:
        """A column for each day, or for each batch if all are of one day. Long spans are pooled."""
        table = self._table.filter(self._table["arrived"].is_valid())
        days, batches = seconds_of(table["arrived"]) // DAY_SECONDS, table["batch"].to_numpy()
        if len(np.unique(batches)) < 2:
            return None
        by_day = bool(days.min() < days.max())
        if by_day:
            places, unit = days, DAY_SECONDS
            chart = Chart("Day by day", y_label="rows", x_scale="time", y_scale="integer")
        else:
            places, unit = batches, 1
            chart = Chart("Batch by batch", "batch", "rows", x_scale="integer", y_scale="integer")
        width = int(places.max() - places.min()) // MOST_COLUMNS + 1  # In days or batches.
        starts, columns = np.unique(places - (places - places.min()) % width, return_inverse=True)

        coloured = [stage for stage in self.stages if stage.colour != "quiet"]
        names = _legend_names([stage.label for stage in coloured])
        chart.legend[KEPT_TITLE] = "c0"
        chart.legend |= {names[stage.label]: stage.colour for stage in coloured}
        # A column has the kept rows at its foot, and the first stage's at its top.
        heights: dict[str, Array] = {
            name: np.zeros(len(starts)) for name in (KEPT_TITLE, *reversed(names.values()))
        }
        fate_of, amounts = table["fate"].to_numpy(), table["rows"].to_numpy()
        for fate in self._fates:
            name = KEPT_TITLE if fate.reason is None else names.get(fate.label, OTHERS)
            sums = np.bincount(columns, np.where(fate_of == fate.fate, amounts, 0), len(starts))
            heights[name] = heights.get(name, 0) + sums

        tooltips = []
        for column, first in enumerate(starts.astype(int).tolist()):
            ends = dict.fromkeys([first, first + width - 1])
            heading = " to ".join(_day_name(end) if by_day else f"batch {end}" for end in ends)
            tooltips.append(_tooltip(heading, {name: heights[name][column] for name in heights}))
        centres = (starts + (width - 1) / 2) * unit
        chart.stack(heights, centres, width=width * unit, tooltips=tooltips)
        return chart


def _legend_names(labels: list[Label]) -> dict[Label, str]:
    """A stage goes by its title, unless another has the same one."""
    titles = Counter(label.title for label in labels)
    return {label: label.title if titles[label.title] == 1 else label.source for label in labels}


def _tooltip(heading: str, amounts: dict[str, float]) -> str:
    whole = sum(amounts.values())
    lines = [f"{name}: {n:,.0f} ({percent(n / whole)})" for name, n in amounts.items() if n]
    return "\n".join([heading, *lines])


def _followed_by(of_corpus: pa.Table, of_export: pa.Table) -> pa.Table:
    """A corpus's rows of `funnel`, with an export's in place of those that the corpus keeps."""

    def rows_in_batch(table: pa.Table) -> Float64Array:
        """For each row of `of_corpus`, the sum that `table` has for the same batch."""
        sums = table.group_by("batch").aggregate([("rows", "sum")])
        found = sums["rows_sum"].take(pc.index_in(of_corpus["batch"], sums["batch"]))
        return np.asarray(found.fill_null(0), np.float64)

    # An export may take a duplicate in place of its original. That row must not count twice.
    amounts = of_corpus["rows"].to_numpy()
    taken = rows_in_batch(of_export) - rows_in_batch(where(of_corpus, stage=KEPT))
    is_duplicate = pc.equal(of_corpus["stage"], DEDUPLICATE).to_numpy()
    left = amounts - np.where(is_duplicate, taken.clip(0, amounts), 0).astype(np.int64)
    of_corpus = with_column(of_corpus, "rows", pa.array(left)).filter(left > 0)
    of_export = with_column(of_export, "position", pc.add(of_export["position"], _AFTER_CLEANING))
    return pa.concat_tables([of_corpus.filter(pc.not_equal(of_corpus["stage"], KEPT)), of_export])


def _day_name(number: int) -> str:
    return day(datetime.fromtimestamp(number * DAY_SECONDS, UTC))
