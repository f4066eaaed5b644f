"""From sorted windows to a trie of raw counts."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import ByteArray, Int32Array, Int64Array, UInt32Array, offsets_of
from gramline.core.progress import track
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.kernels import kernel
from gramline.models.counting import CountRun
from gramline.models.counting.windows import Windows
from gramline.models.ngram.trie import Trie, check_size, chunks
from gramline.models.text.sentences import EOS

MOST_COUNT = 2**32 - 1  # Counts stop here.


class _Block(NamedTuple):
    """Front-coded windows: each adds one node for every word that it does not share."""

    shared: ByteArray  # How many words a window shares with the one before.
    lengths: ByteArray
    tails: Int32Array  # The other words, one window after another.
    counts: UInt32Array
    sizes: Int64Array  # How many nodes the block adds to each level.


def lay_out(run: CountRun, space: Spill) -> Trie:
    """A trie whose `log_probs` hold, as uint32, the count of each n-gram that has no children."""
    blocks = _front_coded(run, space)
    sizes = np.array([block.sizes for block in blocks])
    levels = offsets_of(np.array([len(run.words), *sizes.sum(axis=0)[1:]]))
    total, inner = levels[-1], levels[-2]
    check_size(total)
    space.expect(8 * (total + inner))
    words, counts = space.zeros(total, np.int32), space.zeros(total, np.uint32)
    first = space.zeros(inner + 1, np.uint32)
    starts = levels[:-1] + np.cumsum(sizes, axis=0) - sizes

    def unfold(number: int) -> None:
        _unfold(*blocks[number][:4], starts[number], words, first, counts)

    list(parallel_map(unfold, range(len(blocks))))
    words[: levels[1]] = np.arange(levels[1])
    first[inner] = total
    if inner:
        # A word that starts no window has no children: its range is the empty one before the next.
        unigrams = first[: levels[1] + 1][::-1]
        unigrams[0] = levels[2]
        np.minimum.accumulate(np.where(unigrams, unigrams, total), out=unigrams)
    return Trie(levels, words, first, counts, None)


def _front_coded(run: CountRun, space: Spill) -> list[_Block]:
    def code(windows: Windows) -> tuple[Int32Array, _Block]:
        rows, order = windows.ids.shape
        shared, lengths = space.zeros(rows, np.uint8), space.zeros(rows, np.uint8)
        counts, sizes = space.zeros(rows, np.uint32), np.zeros(order, np.int64)
        tails = np.empty(windows.ids.size + order, np.int32)
        size = _front_code(*windows, shared, lengths, tails, counts, sizes)
        ends = windows.ids[[0, -1] if rows else []]
        return ends, _Block(shared, lengths, space.copy(tails[:size]), counts, sizes)

    blocks, last = [], np.full(run.order, -1)
    for ends, block in track(run.map(code), "Counting", lambda b: b[1].sizes.sum(), "n-grams"):
        if len(ends):
            # A block is coded without the one before it, so its first window is put right here.
            shared = block.shared[0] = np.argmax(ends[0] != last)
            block.sizes[:shared] -= 1
            blocks.append(block._replace(tails=block.tails[shared:]))
            last = ends[1]
    return blocks


@kernel
def _front_code(
    ids: Int32Array,
    counts: Int64Array,
    shared: ByteArray,
    lengths: ByteArray,
    tails: Int32Array,
    capped: UInt32Array,
    sizes: Int64Array,
) -> int:
    size = np.uint64(0)
    for row in range(len(ids)):
        before = np.uint64(max(row - 1, 0))
        same, inside, common, length = row > 0, True, 0, 0
        for column in range(ids.shape[1]):
            word = tails[size] = ids[row, column]
            same &= word == ids[before, column]
            new = inside & (not same)
            size += np.uint64(new)
            sizes[column] += new
            common += same
            length += inside
            inside &= word != EOS
        shared[row], lengths[row], capped[row] = common, length, min(counts[row], MOST_COUNT)
    return int(size)


@kernel
def _unfold(
    shared: ByteArray,
    lengths: ByteArray,
    tails: Int32Array,
    window_counts: UInt32Array,
    starts: Int64Array,
    words: Int32Array,
    first: UInt32Array,
    counts: UInt32Array,
) -> None:
    order = starts.size
    free = np.empty(order, np.uint64)  # Each level's next node.
    for level in range(order):
        free[level] = starts[level]
    tail = node = np.uint64(0)
    for row in range(shared.size):
        for level in range(np.uint64(shared[row]), np.uint64(lengths[row])):
            node = free[level] if level else np.uint64(tails[tail])
            words[node] = tails[tail]
            if level + np.uint64(1) < order:
                first[node] = free[level + np.uint64(1)]
            free[level] += np.uint64(1)
            tail += np.uint64(1)
        counts[node] = window_counts[row]


def add_up(trie: Trie, levels: list[range]) -> None:
    """Gives a range of each level but the top its raw counts, from those of their children."""
    for nodes in reversed(levels):
        work = chunks(nodes)
        list(
            parallel_map(lambda own: _add_up(trie.first, trie.log_probs, own.start, own.stop), work)
        )


@kernel
def _add_up(first: UInt32Array, counts: UInt32Array, start: int, stop: int) -> None:
    for node in range(start, stop):
        total = np.int64(counts[node])
        for child in range(first[node], first[node + 1]):
            total += counts[child]
        counts[node] = min(int(total), MOST_COUNT)
