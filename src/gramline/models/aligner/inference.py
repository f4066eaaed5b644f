"""Both directions for a block of pairs, as a pure function of flat parameters."""

from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Arrays, Float32Array, Float64Array, Int32Array, Int64Array, frozen
from gramline.kernels import kernel
from gramline.kernels.simd import (
    WIDTH,
    aligned_zeros,
    as_lanes,
    exceeding,
    gather,
    larger,
    lowest_lane,
    shared_bits,
    spread,
)
from gramline.models.aligner.association import associations, base_weights
from gramline.models.aligner.sentences import SIDES, Block
from gramline.models.aligner.trellis import (
    BAND,
    PADDED_BAND,
    REACH,
    Trellis,
    grid_room,
    run_backward,
    run_forward,
    run_independent,
)
from gramline.models.aligner.words import Forms

HABITS = 256  # Rows of jump weights: the start's, each of the commonest words', and all others'.
# A word's traits. LINKED and UNLINKED are p(word | that) / p(word); LOW and HIGH, its signature.
_LINKED, _UNLINKED, _KNOWN, _BASE, _LOW, _HIGH, _BITS, _HABIT = range(WIDTH)
# Two words whose signatures are alike by x have their independent level raised by this much:
_LIKENESS_WEIGHT, _CHANCE_LIKENESS = 1600.0, 0.15  # weight * (x - chance)^3
_FACTORS = 16  # So many likelihood ratios can be multiplied without overflow.


class Request(NamedTuple):
    """What to compute. A cell is listed if it passes either bound."""

    scored: bool = False  # Log ratios under a proper distribution, and so without likeness.
    linked: bool = False
    least_product: float = 1.0  # For the product of the two posteriors.
    least_posterior: float = 2.0  # For the larger of them.
    jump_interval: int = 0  # Jumps are counted in one group out of this many.


class Candidates(NamedTuple):
    """Cells by their two tokens, with the posteriors when the source is given, and the reverse."""

    source: Int32Array
    target: Int32Array
    forward: Float32Array
    reverse: Float32Array


class Inferred(NamedTuple):
    candidates: Candidates
    log_ratios: Float64Array  # [side, pair]: log P(this side | the other) / P(this side).
    jumps: Float64Array  # [given side, habit, REACH + d]: expected jumps; last, those out of reach.


class _Side(NamedTuple):
    words: Int32Array
    offsets: Int64Array
    traits: Float32Array  # Flat [word, trait].
    near: Float32Array  # Flat [habit, REACH + d].
    own_traits: Float32Array  # [position, trait, lane] for the group at hand.
    log_ratios: Float64Array
    jumps: Float64Array


def word_parameters(arrays: Arrays, side: str, forms: Forms) -> Arrays:
    """What a block needs to know of its words, in the order of `forms`."""
    habits = arrays[f"{side}_habits"]  # It ends with an entry for unknown words, as does linking.
    ids = np.minimum(forms.classes[:, 0], len(habits) - 1)
    traits = np.empty((len(ids), WIDTH), np.float32)
    traits[:, _LINKED : _UNLINKED + 1] = arrays[f"{side}_linking"][ids]
    traits[:, _KNOWN] = ids < len(habits) - 1
    traits[:, _BASE] = base_weights(arrays, side, forms.classes)
    traits.view(np.uint32)[:, _LOW : _HIGH + 1] = forms.signatures.view(np.uint32).reshape(-1, 2)
    traits[:, _BITS] = np.bitwise_count(forms.signatures)
    traits[:, _HABIT] = habits[ids]
    own = {"classes": forms.classes, "ranks": forms.ranks, "traits": traits}
    return {f"{side}_{name}": frozen(array.ravel()) for name, array in own.items()}


def infer(block: Block, parameters: Arrays, request: Request) -> Inferred:
    markov, tension, null = parameters["prior"].tolist()
    offsets = block.source_offsets, block.target_offsets
    height, width = (int(np.diff(own)[block.order].max(initial=0)) for own in offsets)
    log_ratios, jumps = np.zeros((2, len(block.cells) - 1)), np.zeros((2, HABITS, BAND + 1))
    source, target = (
        _Side(
            (block.source, block.target)[number],
            offsets[number],
            parameters[f"{side}_traits"],
            frozen(parameters[f"{side}_near"].ravel()),
            aligned_zeros(max(height, width), WIDTH),
            log_ratios[number],
            jumps[number],
        )
        for number, side in enumerate(SIDES)
    )
    most, grid = block.cells[-1] * request.linked, grid_room()
    found = Candidates(*(np.empty(most, kind) for kind in ("i4", "i4", "f4", "f4")))
    size = _infer(
        block,
        associations(block, parameters, spare=width + WIDTH),
        (source, target),
        Trellis.both(height, width, grid),
        grid(height, width + WIDTH),
        np.zeros(WIDTH, np.int64),
        (bool(markov), tension, null),
        request,
        found,
    )
    # The kernel leaves jumps over their weights, and last the total for all distances.
    jumps[..., BAND] = np.maximum(jumps[..., BAND] - jumps[..., :BAND].sum(axis=2), 0)
    jumps[..., :BAND] *= [1 + parameters[f"{side}_near"][:, :BAND] for side in SIDES]
    return Inferred(Candidates._make(column[:size] for column in found), log_ratios, jumps)


@kernel
def _load_side(side: _Side, given: Trellis, pairs: Int64Array, starts: Int64Array) -> int:
    """Lays out the group's words of one side, and gives their greatest number.

    Spare lanes repeat the last pair, and a shorter sentence repeats its last word.
    """
    words, offsets, all_traits, all_near, own, _, _ = side
    traits, near, present = as_lanes(own), as_lanes(given.near), given.is_given
    longest = 0
    for pair in pairs:
        longest = max(longest, offsets[pair + 1] - offsets[pair])
    for i in range(longest):
        for lane in range(WIDTH):
            pair = np.uint32(pairs[min(lane, pairs.size - 1)])
            token, stop = offsets[pair] + i, offsets[pair + 1]
            starts[lane] = words[np.uint64(min(token, stop - 1))] * WIDTH
            present[REACH + 1 + i, lane] = token < stop
        found = gather(all_traits, starts, 0)
        for k in range(WIDTH):
            traits[i, k] = found[k]
    for i in range(REACH):
        as_lanes(present)[REACH + 1 + longest + i] = spread(0)
    for i in range(longest + 1):
        for lane in range(WIDTH):
            starts[lane] = np.int32(own[i - 1, _HABIT, lane]) * PADDED_BAND if i else 0
        low, high = gather(all_near, starts, 0), gather(all_near, starts, WIDTH)
        for k in range(WIDTH):
            near[REACH + i, k], near[REACH + i, WIDTH + k] = low[k], high[k]
    return longest


@kernel
def _load_cells(
    block: Block,
    cells: Float32Array,
    pairs: Int64Array,
    starts: Int64Array,
    height: int,
    width: int,
    grid: Float32Array,
) -> None:
    _, _, source_offsets, target_offsets, firsts, _ = block
    own = as_lanes(grid)
    for i in range(height):
        for lane in range(WIDTH):
            pair = np.uint32(pairs[min(lane, pairs.size - 1)])
            row = min(i, source_offsets[pair + 1] - source_offsets[pair] - 1)
            starts[lane] = firsts[pair] + row * (target_offsets[pair + 1] - target_offsets[pair])
        for j in range(0, width, WIDTH):
            found = gather(cells, starts, j)
            for k in range(WIDTH):
                own[i, np.uint64(j + k)] = found[k]


@kernel
def _add_likeness(
    source: Float32Array, target: Float32Array, height: int, width: int, grid: Float32Array
) -> None:
    left, right, own = as_lanes(source), as_lanes(target), as_lanes(grid)
    for i in range(height):
        low, high, bits = left[i, _LOW], left[i, _HIGH], left[i, _BITS] + 1
        for j in range(width):
            shared = shared_bits(low, right[j, _LOW]) + shared_bits(high, right[j, _HIGH])
            excess = larger(shared / (bits + right[j, _BITS] - shared) - _CHANCE_LIKENESS, 0)
            own[i, j] += _LIKENESS_WEIGHT * excess * excess * excess


@kernel
def _emit(
    trellis: Trellis,
    given_traits: Float32Array,
    generated_traits: Float32Array,
    grid: Float32Array,
    given_is_source: bool,
    words: int,
    states: int,
    null: float,
    proper: bool,
) -> None:
    """The stems of an unknown word help to link it, but a `proper` distribution ignores them."""
    given, generated, cells = as_lanes(given_traits), as_lanes(generated_traits), as_lanes(grid)
    is_given, is_generated = as_lanes(trellis.is_given), as_lanes(trellis.is_generated)
    emission, nulls = as_lanes(trellis.emission), as_lanes(trellis.null)
    for j in range(words):
        real = is_generated[REACH + 1 + j]
        trusted = generated[j, _KNOWN] if proper else spread(1)
        scale = generated[j, _LINKED] * generated[j, _BASE] * trusted * real * (1 - null)
        shift = (1 - trusted) * real * (1 - null)
        nulls[j] = generated[j, _UNLINKED] * null * real + (1 - real)
        for i in range(states - 1):
            cell = cells[i, j] if given_is_source else cells[j, i]
            emission[j, i + 1] = (cell * given[i, _BASE] * scale + shift) * is_given[REACH + 1 + i]


@kernel
def _record_ratios(sums: Float32Array, side: _Side, pairs: Int64Array) -> None:
    offsets, log_ratios = side.offsets, side.log_ratios
    for lane, pair in enumerate(pairs):
        total, product = 0.0, 1.0
        for j in range(offsets[pair + 1] - offsets[pair]):
            product *= sums[j, lane]
            if j % _FACTORS == _FACTORS - 1:
                total, product = total + np.log(product), 1.0
        log_ratios[pair] = total + np.log(product)


@kernel
def _record_jumps(own: Float32Array, side: _Side, pairs: Int64Array) -> None:
    offsets, traits, jumps = side.offsets, side.own_traits, side.jumps
    for lane, pair in enumerate(pairs):
        for i in range(offsets[pair + 1] - offsets[pair] + 1):
            habit = np.uint32(traits[i - 1, _HABIT, lane] if i else 0)
            for d in range(BAND + 1):
                jumps[habit, d] += own[i, d, lane]


@kernel
def _list_cells(
    block: Block,
    linked: tuple[Float32Array, Float32Array],
    pairs: Int64Array,
    height: int,
    width: int,
    request: Request,
    found: Candidates,
    size: Any,
) -> Any:
    _, _, source_offsets, target_offsets, _, _ = block
    sources, targets, forwards, reverses = found
    forward, reverse = linked
    least_product, least_posterior = spread(request.least_product), spread(request.least_posterior)
    for i in range(height):
        for j in range(width):
            a, b = as_lanes(forward)[j, i + 1], as_lanes(reverse)[i, j + 1]
            lanes = exceeding(a * b, least_product) | exceeding(larger(a, b), least_posterior)
            lanes &= (1 << pairs.size) - 1
            while lanes:
                lane = lowest_lane(lanes)
                lanes &= lanes - 1
                pair = np.uint32(pairs[lane])
                sources[size], targets[size] = source_offsets[pair] + i, target_offsets[pair] + j
                forwards[size], reverses[size] = forward[j, i + 1, lane], reverse[i, j + 1, lane]
                size += np.uint64(1)
    return size


@kernel
def _infer(
    block: Block,
    cells: Float32Array,
    sides: tuple[_Side, _Side],
    trellises: tuple[Trellis, Trellis],
    grid: Float32Array,
    starts: Int64Array,
    prior: tuple[bool, float, float],
    request: Request,
    found: Candidates,
) -> Any:
    markov, tension, null = prior
    size = np.uint64(0)
    for start in range(0, block.order.size, WIDTH):
        pairs = block.order[start : start + WIDTH]
        height = _load_side(sides[0], trellises[0], pairs, starts)
        width = _load_side(sides[1], trellises[1], pairs, starts)
        _load_cells(block, cells, pairs, starts, height, width, grid)
        counting = request.jump_interval > 0 and start // WIDTH % request.jump_interval == 0
        for linking in range(1 - request.scored, 1 + request.linked):
            if linking:
                _add_likeness(sides[0].own_traits, sides[1].own_traits, height, width, grid)
            for number in range(2):
                trellis, given, generated = trellises[number], sides[number], sides[1 - number]
                words, states = (height, width + 1) if number else (width, height + 1)
                _emit(
                    trellis,
                    given.own_traits,
                    generated.own_traits,
                    grid,
                    number == 0,
                    words,
                    states,
                    null,
                    not linking,
                )
                if not markov:
                    run_independent(trellis, words, states, tension)
                else:
                    run_forward(trellis, words, states)
                    if linking:
                        run_backward(trellis, words, states, counting)
                        if counting:
                            _record_jumps(trellis.jumps, given, pairs)
                if linking != request.scored:
                    _record_ratios(trellis.sums, generated, pairs)
        if request.linked:
            linked = trellises[0].linked, trellises[1].linked
            size = _list_cells(block, linked, pairs, height, width, request, found, size)
    return size
