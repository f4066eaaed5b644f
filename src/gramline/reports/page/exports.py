"""What the page shows of one export."""

from dataclasses import dataclass
from functools import cached_property

from gramline.reports.page.charts import Chart
from gramline.reports.page.funnel import Funnel
from gramline.reports.page.wording import count, moment
from gramline.reports.state import ProjectState
from gramline.reports.tables.records import Row, rows, where

MOST_CHANGES = 100


@dataclass
class ExportPage:
    state: ProjectState
    corpus: str
    name: str

    @cached_property
    def funnel(self) -> Funnel:
        return Funnel(self.state, self.corpus, self.name)

    @cached_property
    def changes(self) -> list[Row]:
        """The latest times that it was written, newest first."""
        written = where(self.state.tables["exports"], export=self.name).sort_by("written")
        return rows(written[-MOST_CHANGES:])[::-1]

    @cached_property
    def growth(self) -> Chart | None:
        if len(self.changes) < 2:
            return None
        changes = self.changes[::-1]
        chart = Chart("Rows in the export", "times that it was written", x_scale="integer")
        last = len(where(self.state.tables["exports"], export=self.name))
        x, y = range(last - len(changes) + 1, last + 1), [row.rows for row in changes]
        chart.area("c0", x, y)
        chart.add_tooltips(x, y, (f"{moment(c.written)}\n{count(c.rows, 'row')}" for c in changes))
        return chart
