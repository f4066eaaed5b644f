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
from gramline.models.aligner.blocks import Block
from gramline.models.aligner.repeats import count_copies, favour_diagonal
from gramline.models.aligner.trellis import (
    BAND,
    DECAY,
    PADDED_BAND,
    REACH,
    Trellis,
    backward_pass,
    discourage_reuse,
    forward_pass,
    grid_maker,
    independent_pass,
)
from gramline.models.aligner.words import Forms
from gramline.models.common.parallel_text import SIDES

# Jump weights are kept for the start, for each of the commonest words, and for all other words.
JUMP_CLASSES = 256  # A model saves each word's jump class under the name "habits".
NEVER = 2.0  # As a bound on posteriors, one that no cell passes.
# A word's traits. _LINKED is p(word | linked) / p(word), and likewise _UNLINKED. _LOW and _HIGH
# are the halves of its signature, which has _BITS bits set.
_LINKED, _UNLINKED, _KNOWN, _BASE, _LOW, _HIGH, _BITS, _JUMP_CLASS = range(WIDTH)
# Two words whose signatures have the Jaccard similarity x get a bonus of weight * (x - chance)^3.
_SPELLING_WEIGHT, _CHANCE_SIMILARITY = 1600.0, 0.15
_SAFE_FACTORS = 16  # This many likelihood ratios can be multiplied without overflow.


class Prior(NamedTuple):
    """Where links are expected, whatever the words. A model saves it as an array."""

    is_hmm: float
    tension: float  # Without jumps, how strongly links keep to the diagonal.
    null: float  # The probability that a word has no link.
    locality: float = 0.0  # The weight that short jumps have beyond what is learnt.
    reuse_penalty: float = 0.0  # For linking a word that has a link elsewhere.


class Request(NamedTuple):
    """What to compute. A cell is a candidate for a link if it passes either bound."""

    scored: bool = False  # Log ratios under a proper distribution, so without the spelling bonus.
    linked: bool = False  # Candidates for links.
    least_product: float = 1.0  # For the product of the two posteriors.
    least_posterior: float = NEVER  # For the larger of them.
    jump_interval: int = 0  # Jumps are counted in one group of pairs out of this many.


class Candidates(NamedTuple):
    """Cells by their two tokens, with the posteriors when the source is given, and the reverse."""

    source: Int32Array
    target: Int32Array
    forward: Float32Array
    reverse: Float32Array


class Inferred(NamedTuple):
    candidates: Candidates
    log_ratios: Float64Array  # [side, pair]: log P(this side | the other) / P(this side).
    jumps: Float64Array  # [given side, jump class, REACH + d]: expected jumps; last, far ones.


class _Side(NamedTuple):
    words: Int32Array
    offsets: Int64Array
    traits: Float32Array  # Flat [word, trait].
    near: Float32Array  # Flat [jump class, REACH + d].
    group_traits: Float32Array  # [position, trait, lane] for the current group of pairs.
    log_ratios: Float64Array
    jumps: Float64Array


def word_parameters(arrays: Arrays, side: str, forms: Forms) -> Arrays:
    """What a block needs to know of its words, in the order of `forms`."""
    jump_classes = arrays[f"{side}_habits"]
    unknown = len(jump_classes) - 1  # Unknown words come last, there and in the linking array.
    ids = np.minimum(forms.classes[:, 0], unknown)
    traits = np.empty((len(ids), WIDTH), np.float32)
    traits[:, _LINKED : _UNLINKED + 1] = arrays[f"{side}_linking"][ids]
    traits[:, _KNOWN] = ids < unknown
    traits[:, _BASE] = base_weights(arrays, side, forms.classes)
    traits.view(np.uint32)[:, _LOW : _HIGH + 1] = forms.signatures.view(np.uint32).reshape(-1, 2)
    traits[:, _BITS] = np.bitwise_count(forms.signatures)
    traits[:, _JUMP_CLASS] = jump_classes[ids]
    columns = {"classes": forms.classes, "ranks": forms.ranks, "traits": traits}
    return {f"{side}_{name}": frozen(array.ravel()) for name, array in columns.items()}


def infer(block: Block, parameters: Arrays, request: Request) -> Inferred:
    prior = Prior(*parameters["prior"].tolist())
    offsets = block.source_offsets, block.target_offsets
    height, width = (int(np.diff(side)[block.order].max(initial=0)) for side in offsets)
    log_ratios, jumps = np.zeros((2, len(block.cells) - 1)), np.zeros((2, JUMP_CLASSES, BAND + 1))
    sides = tuple(
        _Side(
            words=getattr(block, side),
            offsets=offsets[number],
            traits=parameters[f"{side}_traits"],
            near=frozen(parameters[f"{side}_near"].ravel()),
            group_traits=aligned_zeros(max(height, width), WIDTH),
            log_ratios=log_ratios[number],
            jumps=jumps[number],
        )
        for number, side in enumerate(SIDES)
    )
    capacity = block.cells[-1] if request.linked else 0
    candidates = Candidates._make(np.empty(capacity, dtype) for dtype in ("i4", "i4", "f4", "f4"))
    cells, make_grid = associations(block, parameters, padding=width + WIDTH), grid_maker()
    trellises, grid = Trellis.both(height, width, make_grid), make_grid(height, width + WIDTH)
    starts, copies = np.zeros(WIDTH, np.int64), count_copies(block)
    size = _infer(block, cells, copies, sides, trellises, grid, starts, prior, request, candidates)
    # The kernel's counts are divided by the jumps' weights. Its last is of jumps of all distances
    # under the fixed part of their weights, so the near ones are taken out of it.
    fixed = 1 + prior.locality * DECAY ** np.abs(np.arange(BAND) - REACH)
    jumps[..., BAND] = np.maximum(jumps[..., BAND] - (jumps[..., :BAND] * fixed).sum(axis=2), 0)
    jumps[..., :BAND] *= [fixed + parameters[f"{side}_near"][:, :BAND] for side in SIDES]
    return Inferred(Candidates._make(column[:size] for column in candidates), log_ratios, jumps)


@kernel
def _load_side(side: _Side, given: Trellis, pairs: Int64Array, starts: Int64Array) -> int:
    """Copies the traits and jump weights of one side of the group. Gives its longest length.

    Spare lanes repeat the last pair, and a shorter sentence repeats its last word.
    """
    words, offsets, all_traits, all_near, group_traits, _, _ = side
    traits, near, present = as_lanes(group_traits), as_lanes(given.near), given.is_given
    longest = 0
    for pair in pairs:
        longest = max(longest, offsets[pair + 1] - offsets[pair])
    for i in range(longest):
        for lane in range(WIDTH):
            pair = np.uint32(pairs[min(lane, pairs.size - 1)])
            token, stop = offsets[pair] + i, offsets[pair + 1]
            starts[lane] = words[np.uint64(min(token, stop - 1))] * WIDTH
            present[REACH + 1 + i, lane] = token < stop
        gathered = gather(all_traits, starts, 0)
        for k in range(WIDTH):
            traits[i, k] = gathered[k]
    for i in range(REACH):
        as_lanes(present)[REACH + 1 + longest + i] = spread(0)
    for i in range(longest + 1):
        for lane in range(WIDTH):
            jump_class = np.int32(group_traits[i - 1, _JUMP_CLASS, lane]) if i else 0
            starts[lane] = jump_class * PADDED_BAND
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
    """Copies the associations of the group's cells into `grid`."""
    _, _, source_offsets, target_offsets, firsts, _ = block
    grid_lanes = as_lanes(grid)
    for i in range(height):
        for lane in range(WIDTH):
            pair = np.uint32(pairs[min(lane, pairs.size - 1)])
            row = min(i, source_offsets[pair + 1] - source_offsets[pair] - 1)
            starts[lane] = firsts[pair] + row * (target_offsets[pair + 1] - target_offsets[pair])
        for j in range(0, width, WIDTH):
            gathered = gather(cells, starts, j)
            for k in range(WIDTH):
                grid_lanes[i, np.uint64(j + k)] = gathered[k]


@kernel
def _add_bonus(
    source: Float32Array, target: Float32Array, height: int, width: int, grid: Float32Array
) -> None:
    """Raises the association of words that are spelt alike."""
    left, right, cells = as_lanes(source), as_lanes(target), as_lanes(grid)
    for i in range(height):
        low, high, bits = left[i, _LOW], left[i, _HIGH], left[i, _BITS] + 1
        for j in range(width):
            shared = shared_bits(low, right[j, _LOW]) + shared_bits(high, right[j, _HIGH])
            excess = larger(shared / (bits + right[j, _BITS] - shared) - _CHANCE_SIMILARITY, 0)
            cells[i, j] += _SPELLING_WEIGHT * excess * excess * excess


@kernel
def _set_emissions(
    trellis: Trellis,
    traits: tuple[Float32Array, Float32Array],
    grid: Float32Array,
    given_is_source: bool,
    words: int,
    states: int,
    null: float,
    proper: bool,
) -> None:
    """The stems of an unknown word help to link it, but a `proper` distribution ignores them."""
    given, generated, cells = as_lanes(traits[0]), as_lanes(traits[1]), as_lanes(grid)
    is_given, is_generated = as_lanes(trellis.is_given), as_lanes(trellis.is_generated)
    emission, nulls = as_lanes(trellis.emission), as_lanes(trellis.null)
    for j in range(words):
        is_word = is_generated[REACH + 1 + j]
        trusted = generated[j, _KNOWN] if proper else spread(1)
        scale = generated[j, _LINKED] * generated[j, _BASE] * trusted * is_word * (1 - null)
        shift = (1 - trusted) * is_word * (1 - null)
        nulls[j] = generated[j, _UNLINKED] * null * is_word + (1 - is_word)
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
            if j % _SAFE_FACTORS == _SAFE_FACTORS - 1:
                total, product = total + np.log(product), 1.0
        log_ratios[pair] = total + np.log(product)


@kernel
def _record_jumps(group_jumps: Float32Array, side: _Side, pairs: Int64Array) -> None:
    offsets, traits, jumps = side.offsets, side.group_traits, side.jumps
    for lane, pair in enumerate(pairs):
        for i in range(offsets[pair + 1] - offsets[pair] + 1):
            jump_class = np.uint32(traits[i - 1, _JUMP_CLASS, lane] if i else 0)
            for d in range(BAND + 1):
                jumps[jump_class, d] += group_jumps[i, d, lane]


@kernel
def _list_candidates(
    block: Block,
    linked: tuple[Float32Array, Float32Array],
    pairs: Int64Array,
    height: int,
    width: int,
    request: Request,
    candidates: Candidates,
    size: Any,
) -> Any:
    """Adds the group's candidates to the `size` that there are, and gives the new size."""
    source_offsets, target_offsets = block.source_offsets, block.target_offsets
    sources, targets, forwards, reverses = candidates
    forward, reverse = linked
    least_product, least_posterior = spread(request.least_product), spread(request.least_posterior)
    for i in range(height):
        for j in range(width):
            p, q = as_lanes(forward)[j, i + 1], as_lanes(reverse)[i, j + 1]
            lanes = exceeding(p * q, least_product) | exceeding(larger(p, q), least_posterior)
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
    copies: Float64Array,
    sides: tuple[_Side, ...],
    trellises: tuple[Trellis, Trellis],
    grid: Float32Array,
    starts: Int64Array,
    prior: Prior,
    request: Request,
    candidates: Candidates,
) -> Any:
    is_hmm, tension, null, locality, reuse_penalty = prior
    size = np.uint64(0)
    for start in range(0, block.order.size, WIDTH):
        pairs = block.order[start : start + WIDTH]
        height = _load_side(sides[0], trellises[0], pairs, starts)
        width = _load_side(sides[1], trellises[1], pairs, starts)
        _load_cells(block, cells, pairs, starts, height, width, grid)
        count_jumps = request.jump_interval > 0 and start // WIDTH % request.jump_interval == 0
        # One pass gives scores. The other adds the spelling bonus, and gives posteriors.
        for linking in (False, True):
            if not (request.linked if linking else request.scored):
                continue
            if linking:
                _add_bonus(sides[0].group_traits, sides[1].group_traits, height, width, grid)
                favour_diagonal(block, pairs, copies, grid)
            for number in range(2):
                trellis, given, generated = trellises[number], sides[number], sides[1 - number]
                words, states = (height, width + 1) if number else (width, height + 1)
                traits = given.group_traits, generated.group_traits
                _set_emissions(trellis, traits, grid, number == 0, words, states, null, not linking)
                if not is_hmm:
                    independent_pass(trellis, words, states, tension)
                else:
                    forward_pass(trellis, words, states, locality)
                if not (linking and request.scored):
                    _record_ratios(trellis.sums, generated, pairs)
                if is_hmm and linking:
                    backward_pass(trellis, words, states, locality, count_jumps)
                    if reuse_penalty:
                        discourage_reuse(trellis, words, states, reuse_penalty)
                        forward_pass(trellis, words, states, locality)
                        backward_pass(trellis, words, states, locality, count_jumps)
                    if count_jumps:
                        _record_jumps(trellis.jumps, given, pairs)
        if request.linked:
            linked = trellises[0].linked, trellises[1].linked
            size = _list_candidates(block, linked, pairs, height, width, request, candidates, size)
    return size
