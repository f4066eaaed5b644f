"""The `entropy` table as charts, for one corpus or for several side by side."""

from collections.abc import Iterator
from dataclasses import dataclass

from gramline.reports.charts import Chart
from gramline.reports.records import Row, grouped, newest, rows
from gramline.reports.standing import Standing
from gramline.reports.wording import finite, number


@dataclass
class Entropy:
    """The newest estimates about one corpus."""

    corpus: str
    estimates: dict[str, list[Row]]

    def value(self, metric: str) -> float | None:
        return next((row.value for row in self.estimates.get(metric, ())), None)

    def curve(self, metric: str, along: str) -> tuple[list[float], list[float]]:
        own = self.estimates.get(metric, ())
        points = sorted((x, row.value) for row in own if finite(x := getattr(row, along)))
        return [x for x, _ in points], [y for _, y in points]

    def figures(self) -> list[Row]:
        """The estimates that are one number each."""
        return [own[0] for own in self.estimates.values() if len(own) == 1]


def entropies(standing: Standing) -> dict[str, Entropy]:
    estimates = newest(rows(standing.tables["entropy"]), "corpus")
    return {
        corpus: Entropy(corpus, grouped(own, "metric"))
        for corpus, own in grouped(estimates, "corpus").items()
    }


def charts(corpora: list[Entropy]) -> Iterator[tuple[Chart, str]]:
    """Each chart that the estimates allow, with how to read it."""
    zipf = Chart("Zipf curve", "rank of the word", "frequency", "log", "log")
    if _draw(zipf, corpora, "zipf_frequency", "size"):
        yield zipf, "Natural text falls along a straight line. Boilerplate shows as a shelf."
    hill = Chart("Hill profile", "order α", "effective words", y_scale="log")
    if _draw(hill, corpora, "hill_number", "alpha"):
        yield hill, "How many equally likely words would be as varied."


def _draw(chart: Chart, corpora: list[Entropy], metric: str, along: str) -> bool:
    for entropy in corpora:
        x, y = entropy.curve(metric, along)
        if len(x) > 1:
            chart.curve(chart.colour_of(entropy.corpus), x, y)
            tips = (
                f"{entropy.corpus}\n{number(a)}: {number(b)}" for a, b in zip(x, y, strict=True)
            )
            chart.explain(x, y, tips)
    return bool(chart.legend)
