"""A batch of pairs under a trained model."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import (
    Arrays,
    BoolArray,
    Float64Array,
    Int32Array,
    Int64Array,
    offsets_of,
)
from gramline.models.aligner.inference import Request, infer
from gramline.models.aligner.links import Method, TokenLinks, bounds, choose
from gramline.models.aligner.sentences import SIDES, blocks, parts_of, row_sums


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
        """Without a method there are no links, and only if `scored` are there log ratios."""
        request = Request(scored, bool(method), *bounds(method, threshold))
        found = [TokenLinks(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32))]
        log_ratios, starts = [np.zeros((2, 0))], np.zeros(2, np.int64)
        words = sum(len(self._parameters[f"{side}_habits"]) for side in SIDES)
        for block in blocks(self._ids, self._offsets, words):
            inferred = infer(block, self._parameters, request)
            log_ratios.append(inferred.log_ratios)
            if method:
                source, target, posterior = choose(block, inferred.candidates, method)
                found.append(TokenLinks(source + starts[0], target + starts[1], posterior))
            starts += len(block.source), len(block.target)
        rows = offsets_of(parts_of(*self._offsets))
        return Alignment(
            TokenLinks(*(np.concatenate(column) for column in zip(*found, strict=True))),
            [row_sums(own, rows) for own in np.concatenate(log_ratios, axis=1)],
        )

    def scores(self, alignment: Alignment) -> Float64Array:
        """The mean log ratio of both sides' tokens. It is near or below 0 for unrelated text."""
        tokens = np.diff(self._offsets[0]) + np.diff(self._offsets[1])
        return np.asarray(
            (alignment.log_ratios[0] + alignment.log_ratios[1]) / np.maximum(tokens, 1)
        )
