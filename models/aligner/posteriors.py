"""Both directions' sums over alignments for a block, as pure functions of flat parameters."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Arrays, Float32Array, Float64Array, frozen
from gramline.models.aligner.association import level_weights
from gramline.models.aligner.inference import BAND, Direction, Moves, infer
from gramline.models.aligner.sentences import SIDES, Block
from gramline.models.aligner.words import Forms

HABITS = 256  # The start, each of the commonest words, and all other words.


class Inferred(NamedTuple):
    log_ratios: Float32Array  # For each generated token. They add up to the pair's.
    posteriors: Float32Array  # For each cell.
    jumps: Float64Array


def word_parameters(arrays: Arrays, side: str, forms: Forms) -> Arrays:
    """What a block needs to know of its words, in the order of `forms`."""
    own = forms._asdict()
    own["weights"] = level_weights(arrays, side, forms.classes)
    # These arrays end with an entry for unknown words.
    ids = np.minimum(forms.classes[:, 0], len(arrays[f"{side}_habits"]) - 1)
    own["known"] = ids < len(arrays[f"{side}_habits"]) - 1
    own |= {name: arrays[f"{side}_{name}"][ids] for name in ("habits", "linking")}
    return {f"{side}_{name}": frozen(array) for name, array in own.items()}


def likelihoods(block: Block, parameters: Arrays, cells: Float32Array) -> list[Float32Array]:
    """Log ratios for the source's tokens and for the target's, under a proper distribution."""
    return [_infer(block, parameters, cells, given, False, 0).log_ratios for given in (1, 0)]


def posteriors(
    block: Block, parameters: Arrays, cells: Float32Array, jump_interval: int = 0
) -> list[Inferred]:
    """The forward direction, in which the source is given, and then the reverse."""
    return [_infer(block, parameters, cells, given, True, jump_interval) for given in (0, 1)]


def _infer(
    block: Block,
    parameters: Arrays,
    cells: Float32Array,
    given: int,
    linking: bool,
    jump_interval: int,
) -> Inferred:
    markov, tension, null = parameters["prior"].tolist()
    words, offsets = (block.source, block.target), (block.source_offsets, block.target_offsets)
    near, habits = (parameters[f"{SIDES[given]}_{name}"] for name in ("near", "habits"))
    linked, unlinked = parameters[f"{SIDES[1 - given]}_linking"].T
    # The stems of an unknown word help to link it, but would break the sum of probabilities.
    trusted = linking | parameters[f"{SIDES[1 - given]}_known"]
    emissions = np.stack(
        [linked * trusted * (1 - null), ~trusted * (1 - null), unlinked * null], 1, dtype=np.float32
    )
    sums = np.ones(len(words[1 - given]), np.float32)
    found = np.empty(len(cells) if linking else 0, np.float32)
    jumps = np.zeros((HABITS if jump_interval else 0, BAND + 1))
    infer(
        Direction(
            words[given],
            words[1 - given],
            offsets[given],
            offsets[1 - given],
            block.cells,
            not given,
        ),
        block.order,
        emissions,
        Moves(bool(markov), near, habits, tension),
        cells,
        sums,
        found,
        jumps,
        jump_interval,
    )
    return Inferred(np.log(sums), found, jumps)
