"""The compact form of a trie: packed words and pointers, and quantised probabilities."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from gramline.core.arrays import (
    Array,
    Arrays,
    ByteArray,
    Float32Array,
    Int64Array,
    offsets_of,
    string_bytes,
)
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.kernels import kernel
from gramline.models.common.language.columns import STEP, Bits, Coded, Rising, at
from gramline.models.common.language.trie import ZERO, Trie, chunks
from gramline.models.text.vocabulary import Vocabulary

_DROPPED_BITS = 12  # A value's bin is its float32 without this many low bits.
_BINS = 1 << (32 - _DROPPED_BITS)


def model_arrays(trie: Trie, words: pa.Array, bits: int) -> Arrays:
    """The arrays that a model saves: compact, or plain if `bits` is 0."""
    arrays = _pack_trie(trie, bits, Spill(share=0.2)) if bits else trie._asdict()
    return arrays | vocabulary_arrays(words, bits)


def _pack_trie(trie: Trie, bits: int, spill: Spill) -> Arrays:
    word_bits = int(trie.levels[1]).bit_length()
    arrays = {"levels": trie.levels, "words": _pack(trie.words, word_bits, np.asarray, spill)}
    for name in ("log_probs", "backoffs"):
        values = getattr(trie, name)
        # Unigrams are few and much used, so they stay exact.
        table = _codebook(values[trie.levels[1] :], 1 << bits)
        arrays[name] = _pack(values, bits, _encoder(table), spill)
        arrays[f"{name}_table"] = np.append(np.resize(table, 1 << bits), values[: trie.levels[1]])
    arrays["first"], arrays["first_heads"] = _pack_rising(trie.first, spill)
    return arrays


def packed_trie(arrays: Mapping[str, Array], bits: int) -> Trie:
    return Trie(
        arrays["levels"],
        Bits(arrays["words"], int(arrays["levels"][1]).bit_length()),
        Rising(arrays["first"], arrays["first_heads"]),
        Coded(arrays["log_probs"], bits, arrays["log_probs_table"]),
        Coded(arrays["backoffs"], bits, arrays["backoffs_table"]),
    )


def unpack(trie: Trie) -> Trie:
    """The same model in plain arrays."""
    plain = Trie.allocate(trie.levels, Spill())
    list(parallel_map(lambda columns: _unpack(*columns), zip(trie[1:], plain[1:], strict=True)))
    return plain.frozen()


def vocabulary_arrays(words: pa.Array, bits: int) -> Arrays:
    """The compact form leaves out the hash table, which loading makes again."""
    if not bits:
        return Vocabulary.of(words).to_arrays()
    data, offsets = string_bytes(words)
    return {"words_bytes": data, "words_offsets": offsets.astype(np.uint32)}


def size_of(sizes: Int64Array, bits: int) -> int:
    """The most bytes that a trie with levels of these sizes takes. `bits` is 0 if it is plain."""
    total, contexts = int(sizes.sum()), int(sizes[:-1].sum()) + STEP
    if not bits:
        return 8 * (total + contexts)
    # The logarithm is concave, so steps of equal spans need the most bits.
    pointer_bits = 64 / STEP + 1 + np.log2(STEP * total / contexts + 1)
    word_bits = int(sizes[0]).bit_length()
    table_bytes = 8 * ((1 << bits) + int(sizes[0]))
    return int((total * (word_bits + bits) + contexts * (pointer_bits + bits)) / 8) + table_bytes


def _codebook(values: Float32Array, size: int) -> Float32Array:
    """At most `size` values that stand for all `values`, each the mean of a cell.

    The density of cells is the cube root of that of the values, weighted by their squares, which
    minimises the weighted squared error.
    """
    counts = np.zeros(_BINS, np.int64)
    for chunk in chunks(range(len(values)), 1 << 21):
        counts += np.bincount(_bins(values[chunk]), minlength=_BINS)
    exact = [0, ZERO]  # A weight of 1, and ARPA's weight of 0.
    bins = np.flatnonzero(counts)
    bins = bins[np.argsort(_middles(bins))]
    middles, counts = _middles(bins).astype(np.float64), counts[bins]
    mass = np.cbrt(counts * (middles.clip(-20, 20) ** 2 + 1e-12))
    quantiles = (np.cumsum(mass) - mass / 2) / max(mass.sum(), 1e-9)
    cell_count = size - len(exact)
    cells = (quantiles * cell_count).astype(int) if len(bins) > cell_count else np.arange(len(bins))
    totals, weights = np.bincount(cells, counts * middles), np.bincount(cells, counts)
    return np.unique([*exact, *totals[weights > 0] / weights[weights > 0]]).astype(np.float32)


def _bins(values: Float32Array) -> Array:
    return values.view(np.uint32) >> _DROPPED_BITS


def _middles(bins: Array) -> Float32Array:
    return (bins.astype(np.uint32) << _DROPPED_BITS | 1 << (_DROPPED_BITS - 1)).view(np.float32)


def _encoder(table: Float32Array) -> Callable[[Array], Array]:
    """A function from values to their nearest places in the table."""
    nearest = np.searchsorted((table[1:] + table[:-1]) / 2, _middles(np.arange(_BINS)))
    codes = nearest.astype(np.uint16)
    return lambda values: codes[_bins(values)]


def _pack(values: Array, width: int, encode: Callable[[Array], Array], spill: Spill) -> Array:
    data = spill.zeros(-(-len(values) // STEP) * STEP * width // 8 + 8, np.uint8)

    def write(chunk: slice) -> None:
        steps = _in_steps(encode(values[chunk]))
        _write_bits(steps, np.full(len(steps), width), data[chunk.start * width // 8 :])

    list(parallel_map(write, chunks(range(len(values)))))
    return data


def _pack_rising(values: Array, spill: Spill) -> tuple[ByteArray, Array]:
    starts = values[::STEP]
    lasts = np.append(values[STEP - 1 :: STEP], values[-1])[: len(starts)]
    widths = np.frexp(lasts - starts)[1].astype(np.int64)
    earlier_widths = offsets_of(widths)
    data = spill.zeros(earlier_widths[-1] * STEP // 8 + 8, np.uint8)
    for chunk in chunks(range(len(values))):
        steps, step = _in_steps(values[chunk]), chunk.start // STEP
        _write_bits(steps - steps[:, :1], widths[step:], data[earlier_widths[step] * STEP // 8 :])
    return data, np.stack([np.append(starts, 0), earlier_widths], axis=1).astype(np.uint32)


def _in_steps(values: Array) -> Int64Array:
    return np.pad(values, (0, -len(values) % STEP), "edge").astype(np.int64).reshape(-1, STEP)


@kernel
def _write_bits(steps: Int64Array, widths: Int64Array, data: ByteArray) -> None:
    written = pending = pending_bits = 0
    for step in range(len(steps)):
        for i in range(STEP):
            pending |= steps[step, i] << pending_bits
            pending_bits += widths[step]
            while pending_bits >= 8:
                data[written] = pending & 255
                written, pending, pending_bits = written + 1, pending >> 8, pending_bits - 8


@kernel
def _unpack(column: Any, plain: Array) -> None:
    for i in range(plain.size):
        plain[i] = at(column, i)
