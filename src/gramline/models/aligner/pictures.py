"""Pictures of an aligner and of its links."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from gramline.core.arrays import BoolArray, Float64Array
from gramline.core.pictures import Grid, Histogram, Listing
from gramline.models.aligner.links import Links
from gramline.models.aligner.pairs import Pairs
from gramline.models.common.parallel_text import Sentences

MOST_DRAWN = 200  # Words on a side of a pair.
_READABLE_LENGTH = 12


def draw(sources: pa.Array, targets: pa.Array, links: Links) -> pa.Array:
    """For each pair of lists of words, a grid in text, with the target's words written below."""
    cells = list(zip(links.source.tolist(), links.target.tolist(), strict=True))
    rows = zip(sources.to_pylist(), targets.to_pylist(), pairwise(links.offsets), strict=True)
    return pa.array(
        [_draw(source, target, set(cells[a:b])) for source, target, (a, b) in rows], pa.string()
    )


def _draw(source: list[str], target: list[str], linked: set[tuple[int, int]]) -> str:
    if max(len(source), len(target)) > MOST_DRAWN:
        return f"This pair has over {MOST_DRAWN} words on a side, which is too many to draw."
    rows = [
        "".join("■ " if (i, j) in linked else "· " for j in range(len(target))) + word
        for i, word in enumerate(source)
    ]
    return "\n".join([*rows, *reversed(["│ " * j + word for j, word in enumerate(target)])])


def example_row(sides: list[Sentences], usable: BoolArray, scores: Float64Array) -> int | None:
    """The best-scoring pair among those nearest to a readable size, if it is fit to draw."""
    misfit = np.abs(np.maximum(sides[0].lengths, sides[1].lengths) - _READABLE_LENGTH)
    row = int(np.lexsort((-scores, misfit, ~usable))[0])
    return row if misfit[row] < MOST_DRAWN else None


def heat_map(sides: list[Sentences], pair: Pairs) -> Grid:
    """The posteriors of a batch that has one pair."""
    source, target = sides
    links = pair.align("agreement", threshold=0.01, scored=False).links
    values = np.zeros((len(source.ids), len(target.ids)))
    values[links.source, links.target] = links.posterior
    return Grid(
        title="One pair's alignment",
        caption="Each cell shows how likely it is that its two words translate each other.",
        quotes_corpus=True,
        rows=source.token_lists()[0].as_py(),
        columns=target.token_lists()[0].as_py(),
        values=values.round(3).tolist(),
        row_label="source",
        column_label="target",
    )


def score_histogram(scores: Float64Array, threshold: float) -> Histogram:
    counts, edges = np.histogram(scores, bins=30)
    return Histogram(
        title="Scores of held-out pairs",
        caption="Translations score high. Few mismatched pairs score above the threshold.",
        x_label="score",
        edges=edges.tolist(),
        counts=counts.astype(float).tolist(),
        marks={"threshold": threshold},
    )


def commonest_pairs(lexicon: pa.Table) -> Listing:
    rows = lexicon.sort_by([("count", "descending")])[:30].to_pylist()
    return Listing(
        title="The commonest translations",
        caption="How often two words are linked, and each one's share of the other's links.",
        quotes_corpus=True,
        header=lexicon.column_names,
        rows=[[round(v, 3) if isinstance(v, float) else v for v in row.values()] for row in rows],
    )
