"""The phrase table. A phrase is stored as its place in the training text: a start and a length."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import (
    Array,
    Arrays,
    BoolArray,
    Float64Array,
    Int32Array,
    Int64Array,
    offsets_of,
)
from gramline.core.duck import connect, memory_for
from gramline.core.limits import limits
from gramline.core.memory import release_freed
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.models.common.parallel_text import SIDES
from gramline.models.common.row_hashes import row_hashes
from gramline.models.text.patterns import has
from gramline.models.translator.bitext import Bitext
from gramline.models.translator.extraction import COLUMNS, LinkedSide, extract
from gramline.models.translator.features import AFTER, BEFORE, DISTORTION, NAMES

Overall = dict[str, int]  # Counts over the whole table, as `_OVERALL` names them.

_TOKENS_AT_ONCE, _ROWS_AT_ONCE = 10_000, 1 << 14
_DUCK_SHARE = 0.2
_BYTES_PER_THREAD, _BYTES_PER_PAIR = 48 << 20, 500  # What DuckDB needs.
_ORIENTATION_PRIOR = 1.5  # How many occurrences the overall shares of orientations count as.
_LEAST_FALLBACK = 0.3  # The least p(target | source) of a link that may translate a lone word.
_BEST_QUALITY, _QUALITY_PER_NAT = 2**16, 16  # Turn a lexical log probability into a whole number.
_START_BITS, _LENGTH_BITS = 40, 4
_PLACE_MASK = (1 << (_START_BITS + _LENGTH_BITS)) - 1
_OCCURRENCE = pa.schema(
    (name, pa.int64()) for name in (*SIDES, "source_place", "target_place", "before", "after")
)

# Here a place has its lexical quality in the highest bits, so `max` finds the best occurrence.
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
SELECT target, sum(n)::BIGINT AS target_total, count(*)::INT AS target_partners
FROM pairs GROUP BY target
"""
_TOTALS = """
WITH in_range AS (FROM pairs WHERE source BETWEEN $low AND $high), sources AS (
    SELECT source, sum(n)::BIGINT AS source_total, count(*)::INT AS source_partners
    FROM in_range GROUP BY source
)
SELECT * EXCLUDE (target) FROM in_range JOIN targets USING (target) JOIN sources USING (source)
ORDER BY source, n DESC, target_place DESC
"""


class _Lexical(NamedTuple):
    """Running sums over one side's tokens, whose differences are a phrase's features."""

    log_probs: Float64Array  # Of each token given the words that it is linked to, or given none.
    unlinked: Int32Array

    @classmethod
    def of(cls, ids: Array, linked: Int32Array, probs: Float64Array) -> "_Lexical":
        links = np.bincount(linked, minlength=len(ids))
        unlinked_counts = np.bincount(ids, links == 0)
        given_none = unlinked_counts[ids] / max(unlinked_counts.sum(), 1)
        probs = np.where(links, np.bincount(linked, probs, len(ids)) / links.clip(1), given_none)
        return cls(np.append(0, np.cumsum(np.log(probs))), offsets_of(links == 0).astype(np.int32))


def build_table(bitext: Bitext, longest: int, most_options: int, keep_numbers: bool) -> Arrays:
    """The table's arrays, which go to disk past their share of the memory limit.

    With `keep_numbers`, a phrase that has digits, or no letters, gets only translations with the
    same numbers. So "ten" may become "10", but "$" may not.
    """
    numbers = _number_hashes(bitext, keep_numbers)
    sides, links = LinkedSide.both(bitext), (bitext.link_sources, bitext.link_targets)
    probs = _word_probabilities(sides, links)
    lexical = [_Lexical.of(sides[n].ids, links[n], probs[n]) for n in range(2)]
    fallbacks = _fallbacks(bitext, probs)
    fallbacks[:-1][numbers[0] != 0] = -1
    has_letters = has(bitext.source.words, r"[\pL]")
    signs = np.flatnonzero((fallbacks[:-1] >= 0) & ~has_letters)
    fallbacks[signs[numbers[1][bitext.target.ids[fallbacks[signs]]] != 0]] = -1
    del probs
    with connect(_DUCK_SHARE) as connection:
        memory = memory_for(_DUCK_SHARE)
        connection.execute(f"SET threads = {min(limits().threads, memory // _BYTES_PER_THREAD)}")
        batches = _occurrences(sides, lexical, numbers, has_letters, longest)
        connection.register("occurrences", pa.RecordBatchReader.from_batches(_OCCURRENCE, batches))
        for query in _COUNT, _TARGETS:
            connection.execute(query)
            release_freed()
        result = connection.sql(_OVERALL)
        overall = dict(zip(result.columns, result.fetchall()[0], strict=True))
        # A join and a sort in one query run out of a small memory, so each takes a range of keys.
        count = 1 + overall["pairs"] * _BYTES_PER_PAIR // memory
        bounds = pairwise((n << 64) // count - (1 << 63) for n in range(count + 1))
        queries = (connection.sql(_TOTALS, params={"low": a, "high": b - 1}) for a, b in bounds)
        batches = (batch for query in queries for batch in query.to_arrow_reader(_ROWS_AT_ONCE))
        table = _table_arrays(_commonest(batches, most_options), lexical, overall)
    return table | {"fallbacks": fallbacks}


def _commonest(batches: Iterable[pa.RecordBatch], most: int) -> Iterator[Arrays]:
    """The first `most` rows of each source phrase, each with its `rank` among those."""
    source, earlier = 0, 0  # The last phrase of the batch before, and its rows so far.
    for batch in filter(len, batches):
        rows = {name: batch[name].to_numpy() for name in batch.schema.names}
        indices, is_first = np.arange(len(batch)), np.diff(rows["source"], prepend=source) != 0
        rows["rank"] = indices - np.maximum.accumulate(np.where(is_first, indices, -earlier))
        source, earlier = rows["source"][-1], rows["rank"][-1] + 1
        kept = np.flatnonzero(rows["rank"] < most)
        yield {name: column[kept] for name, column in rows.items()}


def _table_arrays(batches: Iterable[Arrays], lexical: list[_Lexical], overall: Overall) -> Arrays:
    """Source phrases sorted by key, each with its stretch of entries: its translations."""
    spill, capacity = Spill(0.15), overall["pairs"]
    keys, starts, sources, targets = (spill.zeros(capacity + 1, np.int64) for _ in range(4))
    features = spill.zeros(capacity * DISTORTION, np.float16).reshape(capacity, DISTORTION)
    phrases = entries = 0
    for rows in batches:
        firsts = np.flatnonzero(rows["rank"] == 0)
        new_phrases = slice(phrases, phrases + len(firsts))
        new_entries = slice(entries, entries + len(rows["n"]))
        keys[new_phrases], starts[new_phrases] = rows["source"][firsts], entries + firsts
        sources[new_phrases] = rows["source_place"][firsts] & _PLACE_MASK
        targets[new_entries] = rows["target_place"] & _PLACE_MASK
        features[new_entries] = _features(rows, lexical, overall)
        phrases, entries = new_phrases.stop, new_entries.stop
    starts[phrases] = entries
    return {
        "phrase_keys": keys[:phrases],
        "phrase_entries": starts[: phrases + 1],
        "phrase_places": sources[:phrases],
        "entry_places": targets[:entries],
        "entry_features": features[:entries],
    }


def unpack_places(places: Int64Array) -> tuple[Int64Array, Int64Array]:
    """Each place's first token and length."""
    return (places & _PLACE_MASK) >> _LENGTH_BITS, places & ((1 << _LENGTH_BITS) - 1)


def _word_probabilities(sides: Sequence[LinkedSide], links: Sequence[Array]) -> list[Float64Array]:
    """For each link, p(source word | target word) and the reverse. No link counts as an outcome."""
    words = [side.ids[linked].astype(np.int64) for side, linked in zip(sides, links, strict=True)]
    _, pair, counts = np.unique(words[0] << 32 | words[1], return_inverse=True, return_counts=True)
    totals = [
        np.bincount(np.concatenate([linked, side.ids[side.last < 0]]))[linked]
        for side, linked in zip(sides, words, strict=True)
    ]
    return [counts[pair] / totals[1], counts[pair] / totals[0]]


def _fallbacks(bitext: Bitext, probs: list[Float64Array]) -> Int64Array:
    """For words that are no phrase by themselves: the target token of their best link, or -1."""
    order = np.argsort(probs[0] * probs[1], kind="stable")
    order = order[probs[1][order] >= _LEAST_FALLBACK]
    ranks = np.full(len(bitext.source.words) + 1, -1)
    np.maximum.at(ranks, bitext.source.ids[bitext.link_sources[order]], np.arange(len(order)))
    return np.append(bitext.link_targets[order], -1).take(ranks)


def _number_hashes(bitext: Bitext, wanted: bool) -> list[Int64Array]:
    """For each side's words, a hash of their digits, or 0 if they have none or it is not wanted."""
    hashes = []
    for text in bitext.source, bitext.target:
        digits = pc.replace_substring_regex(text.words, "[^0-9]+", "")
        has_digits = np.asarray(pc.not_equal(digits, "")) & wanted
        hashes.append(row_hashes([digits], len(digits)).view(np.int64) * has_digits)
    return hashes


def _occurrences(
    sides: Sequence[LinkedSide],
    lexical: list[_Lexical],
    numbers: list[Array],
    has_letters: Array,
    longest: int,
) -> Iterator[pa.RecordBatch]:
    offsets = sides[0].offsets
    cuts = np.searchsorted(offsets, np.arange(0, offsets[-1], _TOKENS_AT_ONCE))
    cuts = np.unique(np.append(cuts, len(offsets) - 1))

    def changes_numbers(rows: Arrays, first: int, stop: int) -> BoolArray:
        """Which pairs of those sentences change a number, or make one out of signs alone."""

        def phrase_sums(side: int, by_word: Array) -> Array:
            start, end = sides[side].offsets[[first, stop]]
            running = offsets_of(by_word[sides[side].ids[start:end]])
            name = SIDES[side]
            return _span_sums(running, rows[f"{name}_start"] - start, rows[f"{name}_length"])

        source_numbers, target_numbers = phrase_sums(0, numbers[0]), phrase_sums(1, numbers[1])
        must_agree = (source_numbers != 0) | (phrase_sums(0, has_letters) == 0)
        return np.asarray(must_agree & (source_numbers != target_numbers))

    def batch(number: int) -> pa.RecordBatch:
        first, stop = int(cuts[number]), int(cuts[number + 1])
        columns = extract(sides[0], sides[1], first, stop, longest)
        rows = dict(zip(COLUMNS, columns, strict=True))
        if (wrong := changes_numbers(rows, first, stop)).any():
            rows = {name: column[~wrong] for name, column in rows.items()}
        spans = [(rows[f"{side}_start"], rows[f"{side}_length"]) for side in SIDES]
        log_prob = sum(_span_sums(lexical[n].log_probs, *spans[n]) for n in range(2))
        steps = np.maximum(_BEST_QUALITY + np.rint(_QUALITY_PER_NAT * log_prob), 0)
        quality = steps.astype(np.int64) << _START_BITS
        for name, (start, length) in zip(SIDES, spans, strict=True):
            rows[f"{name}_place"] = (quality | start) << _LENGTH_BITS | length
        return pa.record_batch([rows[name] for name in _OCCURRENCE.names], schema=_OCCURRENCE)

    return parallel_map(batch, range(len(cuts) - 1))


def _span_sums(running: Array, start: Int64Array, length: Int64Array) -> Array:
    return np.asarray(running[start + length] - running[start])


def _features(rows: Arrays, lexical: list[_Lexical], overall: Overall) -> Array:
    """Phrase probabilities have Kneser-Ney smoothing (Foster, Kuhn and Johnson 2006)."""
    features = np.zeros((len(rows["n"]), DISTORTION), np.float32)

    def put(name: str, values: Array | int) -> None:
        features[:, NAMES.index(name)] = values

    count, once, twice = rows["n"].astype(np.float32), overall["once"], overall["twice"]
    discount = np.float32(np.clip(once / max(once + 2 * twice, 1), 0.1, 0.9))
    for sums, side, other in zip(lexical, SIDES, SIDES[::-1], strict=True):
        backoff = rows[f"{side}_partners"] / overall["pairs"] * rows[f"{other}_partners"]
        probs = (count - discount + discount * backoff) / rows[f"{other}_total"]
        put(f"{side}_given_{other}", np.log(probs))
        span = unpack_places(rows[f"{side}_place"])
        put(f"lexical_{side}_given_{other}", _span_sums(sums.log_probs, *span))
        put(f"unlinked_{side}", _span_sums(sums.unlinked, *span))
    put("singletons", count == 1)
    put("words", unpack_places(rows["target_place"])[1])
    put("phrases", 1)
    for first, neighbour in ((BEFORE, "before"), (AFTER, "after")):
        counts, totals = _orientations(rows, neighbour), _orientations(overall, neighbour)
        for n in range(len(counts)):
            prior = np.float32(_ORIENTATION_PRIOR * (totals[n] + 1) / (overall["n"] + len(counts)))
            features[:, first + n] = np.log((counts[n] + prior) / (count + _ORIENTATION_PRIOR))
    return features


def _orientations(counts: Arrays | Overall, neighbour: str) -> list[Array | int]:
    """How often the orientation to that neighbour was monotone, a swap and a jump."""
    monotone, swap = counts[f"{neighbour}_0"], counts[f"{neighbour}_1"]
    return [monotone, swap, counts["n"] - monotone - swap]
