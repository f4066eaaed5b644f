"""The phrase table. A phrase is stored as a place in the training text."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, Arrays, Float64Array, Int64Array
from gramline.core.limits import limits
from gramline.core.threads import parallel_map
from gramline.models.translator.bitext import Bitext
from gramline.models.translator.extraction import COLUMNS, Linked, extract
from gramline.models.translator.features import AFTER, BEFORE, DISTORTION, NAMES

_TOKENS_AT_ONCE = 40_000
_BYTES_PER_ENTRY = 300  # At the peak of scoring.
_ORIENTATION_PRIOR = 1.5
_LEAST_FALLBACK = 0.3
_PLACE_BITS, _LENGTH_BITS = 40, 4

# A place is (lexical quality, start, length) in one integer, so `max` finds the best occurrence.
_COUNT = """
CREATE TABLE pairs AS
SELECT source, target, count(*)::INT AS n,
    max(source_place) AS source_place, max(target_place) AS target_place,
    count(*) FILTER (before = 0)::INT AS before_0, count(*) FILTER (before = 1)::INT AS before_1,
    count(*) FILTER (after = 0)::INT AS after_0, count(*) FILTER (after = 1)::INT AS after_1
FROM occurrences GROUP BY source, target
"""
_HISTOGRAM = "SELECT least(n, 100), source_place & 15, count(*) FROM pairs GROUP BY ALL"
_TOTALS = """
WITH sources AS (
    SELECT source, sum(n)::BIGINT AS source_total, count(*)::INT AS source_kinds
    FROM pairs GROUP BY source
), targets AS (
    SELECT target, sum(n)::BIGINT AS target_total, count(*)::INT AS target_kinds
    FROM pairs GROUP BY target
)
SELECT * EXCLUDE (target) FROM pairs JOIN targets USING (target) JOIN sources USING (source)
WHERE least(n, 100) * 16 - (source_place & 15) >= {least}
ORDER BY source, n DESC, target_place DESC
"""


class _Lexical(NamedTuple):
    """Running sums over one side's tokens, whose differences are a phrase's features."""

    log_probs: Float64Array  # Of each token given the words that it is linked to, or given none.
    unlinked: Int64Array

    @classmethod
    def of(cls, ids: Array, linked: Int64Array, probs: Float64Array) -> "_Lexical":
        links = np.bincount(linked, minlength=len(ids))
        alone = np.bincount(ids, links == 0)
        given_none = alone[ids] / max(alone.sum(), 1)
        own = np.where(
            links, np.bincount(linked, probs, len(ids)) / np.maximum(links, 1), given_none
        )
        return cls(*(np.append(0, np.cumsum(values)) for values in (np.log(own), links == 0)))


def build_table(bitext: Bitext, longest: int, most_options: int) -> tuple[Arrays, bool]:
    """The table's arrays, and whether rare phrases were dropped to stay within memory."""
    from gramline.core.duck import connect

    links = bitext.link_sources, bitext.link_targets
    sides = Linked.both(bitext)
    probs = _word_probabilities(sides, links)
    lexical = [
        _Lexical.of(side.ids, own, p) for side, own, p in zip(sides, links, probs, strict=True)
    ]
    schema = pa.schema(
        [
            (name, pa.int64())
            for name in ("source", "target", "source_place", "target_place", "before", "after")
        ]
    )
    with connect(0.4) as connection:
        batches = _occurrences(sides, lexical, longest, schema)
        connection.register("occurrences", pa.RecordBatchReader.from_batches(schema, batches))
        connection.execute(_COUNT)
        histogram = np.zeros((101, 16))
        for count, length, pairs in connection.sql(_HISTOGRAM).fetchall():
            histogram[count, length] = pairs
        # Past the limit, the rarest pairs go first, and of those the longest.
        larger = np.cumsum(histogram[:, ::-1].ravel()[::-1])[::-1]
        least = int((larger > limits().memory // _BYTES_PER_ENTRY).sum())
        table = connection.sql(_TOTALS.format(least=least - 15)).to_arrow_table()
    rows = {name: table[name].to_numpy() for name in table.column_names}
    size = len(table)
    del table  # It is as large as everything that follows.
    firsts = np.flatnonzero(np.diff(rows["source"], prepend=rows["source"][:1] - 1))
    sizes = np.diff(firsts, append=size)
    kept = np.flatnonzero(np.arange(size) - np.repeat(firsts, sizes) < most_options)
    arrays = {
        "phrase_keys": rows["source"][firsts],
        "phrase_entries": np.append(np.searchsorted(kept, firsts), len(kept)),
        "phrase_places": rows["source_place"][firsts] & (1 << _PLACE_BITS + _LENGTH_BITS) - 1,
        "fallbacks": _fallbacks(bitext, probs),
    }
    rows = {name: column[kept] for name, column in rows.items()}
    arrays["entry_places"] = rows["target_place"] & (1 << _PLACE_BITS + _LENGTH_BITS) - 1
    arrays["entry_features"] = _features(rows, lexical, histogram.sum(axis=1))
    return arrays, least > 0


def unpack(places: Int64Array) -> tuple[Int64Array, Int64Array]:
    """Each place's first token and length."""
    return places >> _LENGTH_BITS & (1 << _PLACE_BITS) - 1, places & (1 << _LENGTH_BITS) - 1


def _word_probabilities(
    sides: tuple[Linked, Linked], links: tuple[Int64Array, Int64Array]
) -> list[Float64Array]:
    """For each link, p(source word | target word) and the reverse. No link counts as an outcome."""
    words = [side.ids[own].astype(np.int64) for side, own in zip(sides, links, strict=True)]
    _, pair, counts = np.unique(words[0] << 32 | words[1], return_inverse=True, return_counts=True)
    totals = [
        np.bincount(np.concatenate([own, side.ids[side.last < 0]]))[own]
        for side, own in zip(sides, words, strict=True)
    ]
    return [counts[pair] / totals[1], counts[pair] / totals[0]]


def _fallbacks(bitext: Bitext, probs: list[Float64Array]) -> Int64Array:
    """For words that are no phrase on their own: the target token of their best link, or -1."""
    order = np.argsort(probs[0] * probs[1], kind="stable")
    order = order[probs[1][order] >= _LEAST_FALLBACK]
    ranks = np.full(len(bitext.source.words) + 1, -1)
    np.maximum.at(ranks, bitext.source.ids[bitext.link_sources[order]], np.arange(len(order)))
    return np.append(bitext.link_targets[order], -1).take(ranks)


def _occurrences(
    sides: tuple[Linked, Linked], lexical: list[_Lexical], longest: int, schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    offsets = sides[0].offsets
    cuts = np.unique(
        np.append(
            np.searchsorted(offsets, np.arange(0, offsets[-1], _TOKENS_AT_ONCE)), len(offsets) - 1
        )
    )

    def batch(number: int) -> pa.RecordBatch:
        found = dict(
            zip(
                COLUMNS,
                extract(*sides, int(cuts[number]), int(cuts[number + 1]), longest),
                strict=True,
            )
        )
        spans = [(found[f"{side}_start"], found[f"{side}_length"]) for side in ("source", "target")]
        quality = sum(_over(own.log_probs, *span) for own, span in zip(lexical, spans, strict=True))
        rank = np.maximum(2**16 + np.rint(16 * quality), 0).astype(np.int64) << _PLACE_BITS
        for side, (start, length) in zip(("source", "target"), spans, strict=True):
            found[f"{side}_place"] = (rank | start) << _LENGTH_BITS | length
        return pa.record_batch([found[name] for name in schema.names], schema=schema)

    return parallel_map(batch, range(len(cuts) - 1))


def _over(running: Array, start: Int64Array, length: Int64Array) -> Array:
    return np.asarray(running[start + length] - running[start])


def _features(rows: Arrays, lexical: list[_Lexical], counts_of_counts: Float64Array) -> Array:
    """Phrase probabilities have Kneser-Ney smoothing (Foster, Kuhn and Johnson 2006)."""
    features = np.zeros((len(rows["n"]), DISTORTION), np.float16)

    def put(name: str, values: Array | int) -> None:
        features[:, NAMES.index(name)] = values

    count, once, twice = rows["n"].astype(np.float32), counts_of_counts[1], counts_of_counts[2]
    discount = np.float32(np.clip(once / max(once + 2 * twice, 1), 0.1, 0.9))
    for own, (side, other) in zip(
        lexical, (("source", "target"), ("target", "source")), strict=True
    ):
        spread = rows[f"{side}_kinds"] / counts_of_counts.sum() * rows[f"{other}_kinds"]
        put(
            f"{side}_given_{other}",
            np.log((count - discount + discount * spread) / rows[f"{other}_total"]),
        )
        span = unpack(rows[f"{side}_place"])
        put(f"lexical_{side}_given_{other}", _over(own.log_probs, *span))
        put(f"unlinked_{side}", _over(own.unlinked, *span))
    put("singletons", count == 1)
    put("words", unpack(rows["target_place"])[1])
    put("phrases", 1)
    for first, side in ((BEFORE, "before"), (AFTER, "after")):
        seen = [
            rows[f"{side}_0"],
            rows[f"{side}_1"],
            rows["n"] - rows[f"{side}_0"] - rows[f"{side}_1"],
        ]
        for orientation, times in enumerate(seen):
            prior = np.float32(_ORIENTATION_PRIOR * (times.sum() + 1) / (rows["n"].sum() + 3))
            features[:, first + orientation] = np.log(
                (times + prior) / (count + _ORIENTATION_PRIOR)
            )
    return features
