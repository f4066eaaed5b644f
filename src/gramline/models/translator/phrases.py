"""The phrase table. A phrase is stored as a place in the training text."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, Arrays, Float64Array, Int32Array, Int64Array, offsets_of
from gramline.core.duck import connect
from gramline.core.limits import limits
from gramline.core.memory import release_freed
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.models.translator.bitext import Bitext
from gramline.models.translator.extraction import COLUMNS, Linked, extract
from gramline.models.translator.features import AFTER, BEFORE, DISTORTION, NAMES

Overall = dict[str, int]  # Counts over the whole table, as `_OVERALL` names them.

_TOKENS_AT_ONCE, _ROWS_AT_ONCE = 10_000, 1 << 15
_DUCK_SHARE = 0.3
_BYTES_PER_THREAD, _BYTES_PER_PAIR = 48 << 20, 500  # What DuckDB needs.
_ORIENTATION_PRIOR = 1.5
_LEAST_FALLBACK = 0.3
_PLACE_BITS, _LENGTH_BITS = 40, 4
_PLACE = (1 << _PLACE_BITS + _LENGTH_BITS) - 1
_OCCURRENCE = pa.schema(
    dict.fromkeys(
        ["source", "target", "source_place", "target_place", "before", "after"], pa.int64()
    )
)

# A place is (lexical quality, start, length) in one integer, so `max` finds the best occurrence.
_COUNT = """
CREATE TABLE pairs AS
SELECT source, target, count(*)::INT AS n,
    max(source_place) AS source_place, max(target_place) AS target_place,
    count(*) FILTER (before = 0)::INT AS before_0, count(*) FILTER (before = 1)::INT AS before_1,
    count(*) FILTER (after = 0)::INT AS after_0, count(*) FILTER (after = 1)::INT AS after_1
FROM occurrences GROUP BY source, target
"""
_OVERALL = """
SELECT count(*) AS pairs, count(*) FILTER (n = 1) AS once, count(*) FILTER (n = 2) AS twice,
    coalesce(sum(COLUMNS('^(n|before_.|after_.)$')), 0) AS '\\0'
FROM pairs
"""
_TARGETS = """
CREATE TABLE targets AS
SELECT target, sum(n)::BIGINT AS target_total, count(*)::INT AS target_kinds
FROM pairs GROUP BY target
"""
_TOTALS = """
WITH own AS (FROM pairs WHERE source BETWEEN $low AND $high), sources AS (
    SELECT source, sum(n)::BIGINT AS source_total, count(*)::INT AS source_kinds
    FROM own GROUP BY source
)
SELECT * EXCLUDE (target) FROM own JOIN targets USING (target) JOIN sources USING (source)
ORDER BY source, n DESC, target_place DESC
"""


class _Lexical(NamedTuple):
    """Running sums over one side's tokens, whose differences are a phrase's features."""

    log_probs: Float64Array  # Of each token given the words that it is linked to, or given none.
    unlinked: Int32Array

    @classmethod
    def of(cls, ids: Array, linked: Int32Array, probs: Float64Array) -> "_Lexical":
        links = np.bincount(linked, minlength=len(ids))
        alone = np.bincount(ids, links == 0)
        given_none = alone[ids] / max(alone.sum(), 1)
        own = np.where(
            links, np.bincount(linked, probs, len(ids)) / np.maximum(links, 1), given_none
        )
        return cls(np.append(0, np.cumsum(np.log(own))), offsets_of(links == 0).astype(np.int32))


def build_table(bitext: Bitext, longest: int, most_options: int) -> Arrays:
    """The table's arrays, which go to disk past their share of the memory limit."""
    sides, links = Linked.both(bitext), (bitext.link_sources, bitext.link_targets)
    probs = _word_probabilities(sides, links)
    lexical = [
        _Lexical.of(side.ids, own, p) for side, own, p in zip(sides, links, probs, strict=True)
    ]
    fallbacks = _fallbacks(bitext, probs)
    del probs
    release_freed()
    with connect(_DUCK_SHARE) as connection:
        room = int(_DUCK_SHARE * limits().memory)
        connection.execute(f"SET threads = {min(limits().threads, room // _BYTES_PER_THREAD)}")
        batches = _occurrences(sides, lexical, longest)
        connection.register("occurrences", pa.RecordBatchReader.from_batches(_OCCURRENCE, batches))
        connection.execute(_COUNT).execute(_TARGETS)
        result = connection.sql(_OVERALL)
        overall = dict(zip(result.columns, result.fetchall()[0], strict=True))
        # A join and a sort in one query run out of a small memory, so each takes a range of keys.
        count = 1 + overall["pairs"] * _BYTES_PER_PAIR // room
        bounds = pairwise((n << 64) // count - (1 << 63) for n in range(count + 1))
        parts = (connection.sql(_TOTALS, params={"low": a, "high": b - 1}) for a, b in bounds)
        batches = (batch for part in parts for batch in part.to_arrow_reader(_ROWS_AT_ONCE))
        table = _lay_out(_commonest(batches, most_options), lexical, overall)
    return table | {"fallbacks": fallbacks}


def _commonest(batches: Iterable[pa.RecordBatch], most: int) -> Iterator[Arrays]:
    """The first `most` rows of each source phrase, each with its `rank` among those."""
    source, ahead = 0, 0  # The last phrase of the batch before, and its rows so far.
    for batch in filter(len, batches):
        rows = {name: batch[name].to_numpy() for name in batch.schema.names}
        places, opens = np.arange(len(batch)), np.diff(rows["source"], prepend=source) != 0
        rows["rank"] = places - np.maximum.accumulate(np.where(opens, places, -ahead))
        source, ahead = rows["source"][-1], rows["rank"][-1] + 1
        kept = np.flatnonzero(rows["rank"] < most)
        yield {name: column[kept] for name, column in rows.items()}


def _lay_out(batches: Iterable[Arrays], lexical: list[_Lexical], overall: Overall) -> Arrays:
    space, room = Spill(0.15), overall["pairs"]
    keys, starts, sources, targets = (space.zeros(room + 1, np.int64) for _ in range(4))
    features = space.zeros(room * DISTORTION, np.float16).reshape(room, DISTORTION)
    phrases = entries = 0
    for rows in batches:
        firsts = np.flatnonzero(rows["rank"] == 0)
        new, own = slice(phrases, phrases + len(firsts)), slice(entries, entries + len(rows["n"]))
        keys[new], starts[new] = rows["source"][firsts], entries + firsts
        sources[new], targets[own] = (
            rows["source_place"][firsts] & _PLACE,
            rows["target_place"] & _PLACE,
        )
        features[own] = _features(rows, lexical, overall)
        phrases, entries = new.stop, own.stop
    starts[phrases] = entries
    return {
        "phrase_keys": keys[:phrases],
        "phrase_entries": starts[: phrases + 1],
        "phrase_places": sources[:phrases],
        "entry_places": targets[:entries],
        "entry_features": features[:entries],
    }


def unpack(places: Int64Array) -> tuple[Int64Array, Int64Array]:
    """Each place's first token and length."""
    return places >> _LENGTH_BITS & (1 << _PLACE_BITS) - 1, places & (1 << _LENGTH_BITS) - 1


def _word_probabilities(
    sides: tuple[Linked, Linked], links: tuple[Int32Array, Int32Array]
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
    sides: tuple[Linked, Linked], lexical: list[_Lexical], longest: int
) -> Iterator[pa.RecordBatch]:
    offsets = sides[0].offsets
    cuts = np.unique(
        np.append(
            np.searchsorted(offsets, np.arange(0, offsets[-1], _TOKENS_AT_ONCE)), len(offsets) - 1
        )
    )

    def batch(number: int) -> pa.RecordBatch:
        columns = extract(*sides, int(cuts[number]), int(cuts[number + 1]), longest)
        found = dict(zip(COLUMNS, columns, strict=True))
        spans = [(found[f"{side}_start"], found[f"{side}_length"]) for side in ("source", "target")]
        quality = sum(_over(own.log_probs, *span) for own, span in zip(lexical, spans, strict=True))
        rank = np.maximum(2**16 + np.rint(16 * quality), 0).astype(np.int64) << _PLACE_BITS
        for side, (start, length) in zip(("source", "target"), spans, strict=True):
            found[f"{side}_place"] = (rank | start) << _LENGTH_BITS | length
        return pa.record_batch([found[name] for name in _OCCURRENCE.names], schema=_OCCURRENCE)

    return parallel_map(batch, range(len(cuts) - 1))


def _over(running: Array, start: Int64Array, length: Int64Array) -> Array:
    return np.asarray(running[start + length] - running[start])


def _features(rows: Arrays, lexical: list[_Lexical], overall: Overall) -> Array:
    """Phrase probabilities have Kneser-Ney smoothing (Foster, Kuhn and Johnson 2006)."""
    features = np.zeros((len(rows["n"]), DISTORTION), np.float32)

    def put(name: str, values: Array | int) -> None:
        features[:, NAMES.index(name)] = values

    count, once, twice = rows["n"].astype(np.float32), overall["once"], overall["twice"]
    discount = np.float32(np.clip(once / max(once + 2 * twice, 1), 0.1, 0.9))
    for own, (side, other) in zip(
        lexical, (("source", "target"), ("target", "source")), strict=True
    ):
        spread = rows[f"{side}_kinds"] / overall["pairs"] * rows[f"{other}_kinds"]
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
        seen, in_all = (
            [own[f"{side}_0"], own[f"{side}_1"], own["n"] - own[f"{side}_0"] - own[f"{side}_1"]]
            for own in (rows, overall)
        )
        for orientation, (times, total) in enumerate(zip(seen, in_all, strict=True)):
            prior = np.float32(_ORIENTATION_PRIOR * (total + 1) / (overall["n"] + 3))
            features[:, first + orientation] = np.log(
                (times + prior) / (count + _ORIENTATION_PRIOR)
            )
    return features
