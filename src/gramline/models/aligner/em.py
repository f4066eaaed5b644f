"""EM for both directions at once."""

from dataclasses import dataclass

import numpy as np

from gramline.core.arrays import Array, Arrays, Int32Array
from gramline.core.memory import spare_memory
from gramline.models.aligner import association
from gramline.models.aligner.corpus import BYTES_PER_WORD, Corpus, padded
from gramline.models.aligner.counts import Counts
from gramline.models.aligner.inference import HABITS, Request, infer, word_parameters
from gramline.models.aligner.sentences import SIDES, Block
from gramline.models.aligner.trellis import BAND, PADDED_BAND, REACH
from gramline.models.aligner.words import Forms

SMOOTHING = 0.1  # Added to each word's occurrences.
JUMP_PRIOR = 100  # How many jumps of its own make a word's habit count as much as the average.
LEAST_KEPT = 0.1
JUMP_FLOOR = 0.003
FAR_PLACES = 8  # About how many positions share the jumps that are out of reach.
_BYTES_PER_PAIR = 150  # For a pair of words, at the peak of merging counts.
_JUMP_TOKENS = 1_000_000  # Jumps are counted on about this many tokens.
_TINY_TOKENS = 4000
_LEAST_COUNTED = 0.003
_THIN = 0.1  # Without jumps, a cell counts if it has this share of what even posteriors give.
_LEAST_SAVED = 0.01


@dataclass
class Evidence:
    """Expected counts. The lists hold the source's and then the target's."""

    pairs: Counts
    links: list[Array]
    occurrences: list[Array]
    jumps: list[Array]
    pruned: bool = False

    @classmethod
    def none(cls, sizes: list[int]) -> "Evidence":
        links, occurrences = ([np.zeros(size) for size in sizes] for _ in range(2))
        return cls(
            Counts.empty(), links, occurrences, [np.zeros((HABITS, BAND + 1)) for _ in SIDES]
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays, sizes: list[int]) -> "Evidence":
        """A saved model's, for vocabularies that have grown to `sizes`."""
        links, occurrences = (
            [
                padded(arrays[f"{side}_{name}"], size)
                for side, size in zip(SIDES, sizes, strict=True)
            ]
            for name in ("links", "occurrences")
        )
        pairs = Counts(*(np.array(arrays[f"pair_{name}"]) for name in Counts._fields))
        return cls(pairs, links, occurrences, [arrays[f"{side}_jumps"] for side in SIDES])

    def to_arrays(self) -> Arrays:
        pairs = self.pairs
        rarer = np.minimum(self.links[0][pairs.source], self.links[1][pairs.target])
        pairs = pairs.take(pairs.weight >= np.clip(_LEAST_SAVED * rarer, _LEAST_SAVED, 0.5))
        return {f"pair_{name}": column for name, column in pairs._asdict().items()} | {
            f"{side}_{name}": getattr(self, name)[number]
            for number, side in enumerate(SIDES)
            for name in ("links", "occurrences", "jumps")
        }


def habits_of(occurrences: Array) -> Int32Array:
    """Each word's row of jump weights, and last that of unknown words."""
    habits = np.full(len(occurrences) + 1, HABITS - 1, np.int32)
    commonest = np.argsort(-occurrences, kind="stable")[: HABITS - 2]
    habits[commonest] = 1 + np.arange(len(commonest))
    return habits


def expect_shard(shard: Arrays, parameters: Arrays) -> Arrays:
    """Counts the product of the two directions' posteriors (Liang, Taskar and Klein 2006)."""
    block = Block.of(shard)
    least = _LEAST_COUNTED if parameters["prior"][0] else _THIN * len(block.order) / block.cells[-1]
    request = Request(False, True, float(least), jump_interval=int(parameters["jump_interval"][0]))
    (source, target, forward, reverse), log_ratios, jumps = infer(block, parameters, request)
    counts = Counts(block.source.take(source), block.target.take(target), forward * reverse)
    return counts.summed()._asdict() | {"jumps": jumps, "objective": np.array([log_ratios.sum()])}


def expect(
    corpus: Corpus, arrays: Arrays, forms: list[Forms], earlier: Evidence
) -> tuple[Evidence, float]:
    """The corpus's evidence added to `earlier`, and its log-likelihood ratio for each token."""
    parameters = arrays | {"jump_interval": np.array([1 + corpus.tokens // _JUMP_TOKENS])}
    for side, own in zip(SIDES, forms, strict=True):
        parameters |= word_parameters(arrays, side, own)
    links, jumps = [own.copy() for own in earlier.links], np.array(earlier.jumps)
    room = spare_memory() - BYTES_PER_WORD * sum(map(len, links))
    most = max(room, spare_memory() // 2) // _BYTES_PER_PAIR
    parts, waiting, objective, pruned = [earlier.pairs], 0, 0.0, False
    for number, result in enumerate(corpus.shards.map(expect_shard, parameters), 1):
        parts.append(Counts(*(result[name] for name in Counts._fields)))
        parts[-1].add_totals(*links)
        waiting += len(parts[-1].weight)
        jumps += result["jumps"]
        objective += result["objective"][0]
        if number == len(corpus.shards) or waiting > max(len(parts[0].weight), min(most, 1 << 20)):
            parts, waiting = [Counts.joined(parts).summed()], 0
            if len(parts[0].weight) > most:
                # Their links stay in the words' totals, so they count as freed.
                cut = np.partition(parts[0].weight, -most)[-most]
                parts, pruned = [parts[0].take(parts[0].weight > cut)], True
    occurrences = [a + b for a, b in zip(earlier.occurrences, corpus.occurrences, strict=True)]
    return Evidence(parts[0], links, occurrences, list(jumps), pruned), objective / corpus.tokens


def maximize(evidence: Evidence, forms: list[Forms], discount: float, final: bool) -> Arrays:
    """The parameters that the evidence gives.

    During EM a link that was seen once keeps a little weight, so that rare words can settle. The
    `final` model forgets it, and so scores a training pair as it would a new one: a mismatched pair
    cannot vouch for itself. A tiny corpus has little else, so it forgets less.
    """
    tokens = sum(own.sum() for own in evidence.occurrences)
    lenience = 1 / (1 + (tokens / _TINY_TOKENS) ** 2) if final else 1
    total = evidence.links[0].sum()
    # Early posteriors are spread thin, and a full discount would leave nothing of them.
    sharpness = total / min(own.sum() for own in evidence.occurrences) if total else 1.0
    discount *= 1 - lenience * (1 - sharpness**2)
    spare = SMOOTHING * max(discount, 0.01) * max(map(len, evidence.links))
    # Counts in the millions are rounded by more than is spare, and may exceed the exact totals.
    counted = [np.zeros_like(own) for own in evidence.links]
    evidence.pairs.add_totals(*counted)
    links = [
        np.maximum(*own) + spare / len(own[0]) for own in zip(evidence.links, counted, strict=True)
    ]
    classes = [own.classes for own in forms]
    kept = float(LEAST_KEPT * lenience)
    arrays = association.estimate(evidence.pairs, links, classes, float(discount), kept)
    for number, side in enumerate(SIDES):
        occurrences = evidence.occurrences[number] + SMOOTHING
        unlinked = np.maximum(occurrences - evidence.links[number], 0)
        unlinked += unlinked.sum() / occurrences.sum()
        # p(word | linked) and p(word | unlinked), over p(word). Unknown words come last.
        linking = np.ones((len(occurrences) + 1, 2), np.float32)
        for column, counts in enumerate((links[number], unlinked)):
            linking[:-1, column] = counts / counts.sum() / (occurrences / occurrences.sum())
        arrays[f"{side}_linking"] = linking
        arrays[f"{side}_near"] = _jump_weights(evidence.jumps[number])
    return arrays


def _jump_weights(counts: Array) -> Array:
    counts = counts / np.append(np.ones(BAND), FAR_PLACES)
    expected = np.exp(-0.7 * np.abs(np.arange(BAND + 1) - REACH - 1)) + 0.015  # The next word.
    average = counts.sum(axis=0) + JUMP_PRIOR * expected / expected.sum()
    own = counts + JUMP_PRIOR * average / average.sum()
    weights = own / own.sum(axis=1, keepdims=True) + JUMP_FLOOR
    near: Array = np.maximum(weights[:, :BAND] / weights[:, BAND:] - 1, 0)
    return np.pad(near.astype(np.float32), ((0, 0), (0, PADDED_BAND - BAND)))
