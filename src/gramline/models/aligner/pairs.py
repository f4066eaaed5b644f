"""A batch of pairs under a trained model."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, Arrays, BoolArray, Float64Array, offsets_of, owners_of
from gramline.models.aligner.blocks import blocks, count_segments
from gramline.models.aligner.inference import Request, infer
from gramline.models.aligner.links import Method, TokenLinks, candidate_bounds, choose_links
from gramline.models.common.fields import concatenated
from gramline.models.common.parallel_text import SIDES


class Alignment(NamedTuple):
    links: TokenLinks
    log_ratios: list[Float64Array]  # For each row: log P(source | target) / P(source), and reverse.


@dataclass
class Pairs:
    """`ids` and `offsets` are the source's and the target's, for the words of `parameters`."""

    ids: list[Array]
    offsets: list[Array]
    parameters: Arrays

    @property
    def usable(self) -> BoolArray:
        """Whether each pair has tokens on both sides."""
        return np.asarray(np.minimum(*map(np.diff, self.offsets)) > 0)

    def align(
        self, method: Method | None, threshold: float = 0.5, scored: bool = True
    ) -> Alignment:
        """Links are chosen only if there is a method, and log ratios are valid only if `scored`."""
        request = Request(scored, bool(method), *candidate_bounds(method, threshold))
        links = [TokenLinks(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32))]
        log_ratios, starts = [np.zeros((2, 0))], np.zeros(2, np.int64)
        words = sum(len(self.parameters[f"{side}_habits"]) for side in SIDES)
        for block in blocks(self.ids, self.offsets, words):
            inferred = infer(block, self.parameters, request)
            log_ratios.append(inferred.log_ratios)
            if method:
                source, target, posterior = choose_links(block, inferred.candidates, method)
                links.append(TokenLinks(source + starts[0], target + starts[1], posterior))
            starts += len(block.source), len(block.target)
        segment_offsets = offsets_of(count_segments(*self.offsets))
        return Alignment(
            concatenated(links),
            [row_sums(side, segment_offsets) for side in np.concatenate(log_ratios, axis=1)],
        )

    def scores(self, alignment: Alignment) -> Float64Array:
        """The mean log ratio of both sides' tokens. It is near or below 0 for unrelated text."""
        tokens = np.diff(self.offsets[0]) + np.diff(self.offsets[1])
        return np.asarray(np.add(*alignment.log_ratios) / np.maximum(tokens, 1))


def row_sums(values: Array, offsets: Array) -> Float64Array:
    return np.bincount(owners_of(offsets), values, len(offsets) - 1).astype(float)
