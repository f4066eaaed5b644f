"""A batch of pairs under a trained model."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import (
    Arrays,
    BoolArray,
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
)
from gramline.models.aligner.association import add_likeness, associations
from gramline.models.aligner.links import Method, TokenLinks, choose
from gramline.models.aligner.posteriors import likelihoods, posteriors
from gramline.models.aligner.sentences import Block, blocks, row_sums


class Alignment(NamedTuple):
    links: TokenLinks
    log_ratios: list[Float64Array]  # For each row: log P(source | target) / P(source), and reverse.


class Pairs:
    """`ids` and `offsets` are the source's and the target's, for the words of `parameters`."""

    def __init__(
        self, ids: list[Int32Array], offsets: list[Int64Array], parameters: Arrays
    ) -> None:
        self._ids, self._offsets, self._parameters = ids, offsets, parameters

    @cached_property
    def usable(self) -> BoolArray:
        return np.asarray(np.minimum(*map(np.diff, self._offsets)) > 0)

    def align(
        self, method: Method | None, threshold: float = 0.5, scored: bool = True
    ) -> Alignment:
        """Without a method there are no links, and unless `scored` the log ratios are 0."""
        found = [TokenLinks(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32))]
        ratios = [np.zeros(len(own), np.float32) for own in self._ids]
        for block, starts, cells in self._blocks():
            if scored:
                own = likelihoods(block, self._parameters, cells)
                for whole, start, part in zip(ratios, starts, own, strict=True):
                    whole[start : start + len(part)] = part
            if method:
                source, target, posterior = choose(
                    block, *self._posteriors(block, cells), method, threshold
                )
                found.append(TokenLinks(source + starts[0], target + starts[1], posterior))
        return Alignment(
            TokenLinks(*(np.concatenate(column) for column in zip(*found, strict=True))),
            [row_sums(own, offsets) for own, offsets in zip(ratios, self._offsets, strict=True)],
        )

    def scores(self, alignment: Alignment) -> Float64Array:
        """The mean log ratio of both sides' tokens. It is near or below 0 for unrelated text."""
        tokens = np.diff(self._offsets[0]) + np.diff(self._offsets[1])
        return np.asarray(
            (alignment.log_ratios[0] + alignment.log_ratios[1]) / np.maximum(tokens, 1)
        )

    def _posteriors(self, block: Block, cells: Float32Array) -> tuple[Float32Array, Float32Array]:
        add_likeness(block, self._parameters, cells)
        forward, reverse = posteriors(block, self._parameters, cells)
        return forward.posteriors, reverse.posteriors

    def _blocks(self) -> Iterator[tuple[Block, tuple[int, int], Float32Array]]:
        starts = 0, 0
        for block in blocks(self._ids[0], self._ids[1], self._offsets[0], self._offsets[1]):
            yield block, starts, associations(block, self._parameters)
            starts = starts[0] + len(block.source), starts[1] + len(block.target)
