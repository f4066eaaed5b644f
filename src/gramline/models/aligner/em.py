"""EM for both directions at once."""

from dataclasses import dataclass

import numpy as np

from gramline.core.arrays import Array, Arrays, frozen
from gramline.core.memory import spare_memory
from gramline.models.aligner import association
from gramline.models.aligner.blocks import Block
from gramline.models.aligner.corpus import BYTES_PER_WORD, Corpus, zero_extended
from gramline.models.aligner.counts import Counts
from gramline.models.aligner.inference import JUMP_CLASSES, Prior, Request, infer, word_parameters
from gramline.models.aligner.trellis import BAND, PADDED_BAND, REACH
from gramline.models.aligner.words import Forms
from gramline.models.common.fields import drained, selected
from gramline.models.common.parallel_text import SIDES

SMOOTHING = 0.1  # Added to each word's occurrences.
_JUMP_PRIOR = 100  # After this many jumps, a jump class's counts weigh as much as the average.
_PRIOR_DECAY, _PRIOR_FLOOR = 0.7, 0.015  # The shape of the jumps that are expected before any.
_JUMP_FLOOR = 0.003  # Added to the probability of every jump.
_FAR_POSITIONS = 16  # About how many positions share the jumps that are out of reach.
_JUMP_TOKENS = 1_000_000  # Jumps are counted on about this many tokens.
_BYTES_PER_PAIR = 150  # For a pair of words, at the peak of merging counts.
_MERGE_PAIRS = 1 << 20  # Fewer new counts than this wait to be merged, if memory allows.
_TINY_TOKENS = 4000  # In a corpus of this size, the final model is half as lenient as EM.
_LEAST_KEPT = 0.2  # The share of its count that a pair keeps under full lenience.
_LEAST_COUNTED = 0.003  # In the HMM, the product of posteriors at which a cell counts.
_LEAST_COUNTED_SHARE = 0.1  # Without jumps, that as a share of what uniform posteriors give.
_LEAST_SAVED, _ALWAYS_SAVED = 0.01, 0.5  # A pair's count, from the rarest words to common ones.


@dataclass
class Statistics:
    """Expected counts. The lists hold the source's and then the target's."""

    pairs: Counts
    links: list[Array]
    occurrences: list[Array]
    jumps: list[Array]
    pruned: bool = False

    @classmethod
    def zeros(cls, sizes: list[int]) -> "Statistics":
        links, occurrences = ([np.zeros(size) for size in sizes] for _ in range(2))
        return cls(Counts.empty(), links, occurrences, list(np.zeros((2, JUMP_CLASSES, BAND + 1))))

    @classmethod
    def from_arrays(cls, arrays: Arrays, sizes: list[int]) -> "Statistics":
        """A saved model's statistics, for vocabularies that have grown to `sizes`."""
        links, occurrences = (
            [zero_extended(arrays[f"{side}_{name}"], sizes[n]) for n, side in enumerate(SIDES)]
            for name in ("links", "occurrences")
        )
        pairs = Counts(*(np.array(arrays[f"pair_{name}"]) for name in Counts._fields))
        return cls(pairs, links, occurrences, [arrays[f"{side}_jumps"] for side in SIDES])

    def to_arrays(self) -> Arrays:
        pairs = self.pairs
        rarer = np.minimum(self.links[0][pairs.source], self.links[1][pairs.target])
        least = np.clip(_LEAST_SAVED * rarer, _LEAST_SAVED, _ALWAYS_SAVED)
        pairs = selected(pairs, pairs.weight >= least)
        return {f"pair_{name}": column for name, column in pairs._asdict().items()} | {
            f"{side}_{name}": getattr(self, name)[number]
            for number, side in enumerate(SIDES)
            for name in ("links", "occurrences", "jumps")
        }


def expect_shard(shard: Arrays, parameters: Arrays) -> Arrays:
    """Counts the links that both directions agree on (after Liang, Taskar and Klein 2006).

    The count is the geometric mean of the two posteriors. Their product would starve the links of
    one word to several, since one direction has to share its posterior among those.
    """
    block = Block._make(frozen(shard[name]) for name in Block._fields)
    is_hmm = Prior(*parameters["prior"]).is_hmm
    least = _LEAST_COUNTED if is_hmm else _LEAST_COUNTED_SHARE * len(block.order) / block.cells[-1]
    interval = int(parameters["jump_interval"][0])
    request = Request(linked=True, least_product=float(least), jump_interval=interval)
    (source, target, forward, reverse), log_ratios, jumps = infer(block, parameters, request)
    counts = Counts(
        block.source.take(source), block.target.take(target), np.sqrt(forward * reverse)
    )
    return counts.summed()._asdict() | {"jumps": jumps, "objective": np.array([log_ratios.sum()])}


def expect(
    corpus: Corpus, arrays: Arrays, forms: list[Forms], earlier: Statistics
) -> tuple[Statistics, float]:
    """The corpus's statistics added to `earlier`, and its log-likelihood ratio for each token."""
    parameters = arrays | {"jump_interval": np.array([1 + corpus.tokens // _JUMP_TOKENS])}
    for side, side_forms in zip(SIDES, forms, strict=True):
        parameters |= word_parameters(arrays, side, side_forms)
    links, jumps = [side.copy() for side in earlier.links], np.array(earlier.jumps)
    free_bytes = spare_memory() - BYTES_PER_WORD * sum(map(len, links))
    most_pairs = max(free_bytes, spare_memory() // 2) // _BYTES_PER_PAIR
    # The first table holds the counts that are merged, and the others hold `waiting` entries.
    tables, waiting, objective, pruned = [earlier.pairs], 0, 0.0, False
    for number, result in enumerate(corpus.shards.map(expect_shard, parameters), 1):
        tables.append(Counts(*(result[name] for name in Counts._fields)))
        tables[-1].add_totals(*links)
        waiting += len(tables[-1].weight)
        jumps += result["jumps"]
        objective += result["objective"][0]
        most_waiting = max(len(tables[0].weight), min(most_pairs, _MERGE_PAIRS))
        if number == len(corpus.shards) or waiting > most_waiting:
            tables, waiting = [drained(tables).summed()], 0
            if len(tables[0].weight) > most_pairs:
                # The dropped pairs' links stay in the words' totals, so they count as freed.
                cut = np.partition(tables[0].weight, -most_pairs)[-most_pairs]
                tables, pruned = [selected(tables[0], tables[0].weight > cut)], True
    occurrences = list(map(np.add, earlier.occurrences, corpus.occurrences))
    return Statistics(tables[0], links, occurrences, list(jumps), pruned), objective / corpus.tokens


def maximize(statistics: Statistics, forms: list[Forms], discount: float, final: bool) -> Arrays:
    """The parameters that the statistics give.

    EM is lenient: a link that occurs once keeps a little weight, so that rare words can settle. The
    `final` model forgets it, and so scores a mismatched training pair as low as it would a new one.
    A tiny corpus has few other links, so its final model forgets less.
    """
    tokens = [side.sum() for side in statistics.occurrences]
    lenience = 1 / (1 + (sum(tokens) / _TINY_TOKENS) ** 2) if final else 1
    total_links = statistics.links[0].sum()
    # Early posteriors are spread thin, and a full discount would leave nothing of them.
    sharpness = total_links / min(tokens) if total_links else 1.0
    discount *= 1 - lenience * (1 - sharpness**2)
    added = SMOOTHING * max(discount, 0.01) * max(map(len, statistics.links))
    # Pair counts in the millions are rounded by more than is added, and may exceed exact totals.
    rounded = [np.zeros_like(side) for side in statistics.links]
    statistics.pairs.add_totals(*rounded)
    links = [side + added / len(side) for side in map(np.maximum, statistics.links, rounded)]
    least_kept = float(_LEAST_KEPT * lenience)
    arrays = association.estimate(statistics.pairs, links, forms, float(discount), least_kept)
    for number, side in enumerate(SIDES):
        occurrences = statistics.occurrences[number] + SMOOTHING
        unlinked = np.maximum(occurrences - statistics.links[number], 0)
        unlinked += unlinked.sum() / occurrences.sum()
        # p(word | linked) and p(word | unlinked), over p(word). Unknown words come last.
        linking = np.ones((len(occurrences) + 1, 2), np.float32)
        for column, counts in enumerate((links[number], unlinked)):
            linking[:-1, column] = counts / counts.sum() / (occurrences / occurrences.sum())
        arrays[f"{side}_linking"] = linking
        arrays[f"{side}_near"] = _jump_weights(statistics.jumps[number])
    return arrays


def _jump_weights(counts: Array) -> Array:
    """For each jump class, how much more than a far jump each near one weighs."""
    counts = counts / np.append(np.ones(BAND), _FAR_POSITIONS)
    from_next_word = np.abs(np.arange(BAND + 1) - REACH - 1)
    prior = np.exp(-_PRIOR_DECAY * from_next_word) + _PRIOR_FLOOR
    average = counts.sum(axis=0) + _JUMP_PRIOR * prior / prior.sum()
    smoothed = counts + _JUMP_PRIOR * average / average.sum()
    weights = smoothed / smoothed.sum(axis=1, keepdims=True) + _JUMP_FLOOR
    near: Array = np.maximum(weights[:, :BAND] / weights[:, BAND:] - 1, 0)
    return np.pad(near.astype(np.float32), ((0, 0), (0, PADDED_BAND - BAND)))
