"""From sorted n-grams to a trie of raw counts."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import ByteArray, Int32Array, Int64Array, UInt32Array, offsets_of
from gramline.core.progress import track
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.kernels import kernel
from gramline.models.common.language.trie import Trie, check_size, chunks
from gramline.models.counting import CountRun
from gramline.models.counting.blocks import NgramBlock
from gramline.models.text.sentences import EOS

MOST_COUNT = 2**32 - 1  # Larger counts are cut down to this.


class _Block(NamedTuple):
    """Front-coded n-grams: each adds one node for every word that it does not share."""

    shared: ByteArray  # How many words an n-gram shares with the one before.
    lengths: ByteArray
    tails: Int32Array  # The other words, one n-gram after another.
    counts: UInt32Array
    sizes: Int64Array  # How many nodes the block adds to each level.


def lay_out(sorted_run: CountRun, spill: Spill) -> Trie:
    """A trie whose `log_probs` hold, as uint32, the count of each n-gram that has no children."""
    blocks = _front_coded(sorted_run, spill)
    sizes = np.array([block.sizes for block in blocks])
    levels = offsets_of(np.array([len(sorted_run.words), *sizes.sum(axis=0)[1:]]))
    total, contexts = levels[-1], levels[-2]
    check_size(total)
    spill.expect(8 * (total + contexts))
    words, counts = spill.zeros(total, np.int32), spill.zeros(total, np.uint32)
    first = spill.zeros(contexts + 1, np.uint32)
    starts = levels[:-1] + np.cumsum(sizes, axis=0) - sizes

    def unfold(number: int) -> None:
        shared, lengths, tails, ngram_counts, _ = blocks[number]
        _unfold(shared, lengths, tails, ngram_counts, starts[number], words, first, counts)

    list(parallel_map(unfold, range(len(blocks))))
    words[: levels[1]] = np.arange(levels[1])
    first[contexts] = total
    if contexts:
        # A word that starts no n-gram has no children: its range is the empty one before the next.
        unigrams = first[: levels[1] + 1][::-1]
        unigrams[0] = levels[2]
        np.minimum.accumulate(np.where(unigrams, unigrams, total), out=unigrams)
    return Trie(levels, words, first, counts, np.broadcast_to(np.float32(0), contexts))


def _front_coded(sorted_run: CountRun, spill: Spill) -> list[_Block]:
    def encode(ngrams: NgramBlock) -> tuple[Int32Array, _Block]:
        rows, order = ngrams.ids.shape
        shared, lengths = spill.zeros(rows, np.uint8), spill.zeros(rows, np.uint8)
        counts, sizes = spill.zeros(rows, np.uint32), np.zeros(order, np.int64)
        tails = np.empty(ngrams.ids.size + order, np.int32)
        size = _front_code(*ngrams, shared, lengths, tails, counts, sizes)
        first_and_last = ngrams.ids[[0, -1] if rows else []]
        return first_and_last, _Block(shared, lengths, spill.copy(tails[:size]), counts, sizes)

    blocks, previous = [], np.full(sorted_run.order, -1)
    coded = track(
        sorted_run.map(encode), "Counting", lambda result: result[1].sizes.sum(), "n-gram"
    )
    for first_and_last, block in coded:
        if len(first_and_last):
            # A block is coded without the one before it, so its first n-gram is put right here.
            shared = block.shared[0] = np.argmax(first_and_last[0] != previous)
            block.sizes[:shared] -= 1
            blocks.append(block._replace(tails=block.tails[shared:]))
            previous = first_and_last[1]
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
        previous = np.uint64(max(row - 1, 0))
        matches, in_line, common, length = row > 0, True, 0, 0
        for column in range(ids.shape[1]):
            word = tails[size] = ids[row, column]
            matches &= word == ids[previous, column]
            is_new = in_line & (not matches)
            size += np.uint64(is_new)
            sizes[column] += is_new
            common += matches
            length += in_line
            in_line &= word != EOS
        shared[row], lengths[row], capped[row] = common, length, min(counts[row], MOST_COUNT)
    return int(size)


@kernel
def _unfold(
    shared: ByteArray,
    lengths: ByteArray,
    tails: Int32Array,
    ngram_counts: UInt32Array,
    starts: Int64Array,
    words: Int32Array,
    first: UInt32Array,
    counts: UInt32Array,
) -> None:
    order = starts.size
    next_node = np.empty(order, np.uint64)  # For each level.
    for level in range(order):
        next_node[level] = starts[level]
    tail = node = np.uint64(0)
    for row in range(shared.size):
        for level in range(np.uint64(shared[row]), np.uint64(lengths[row])):
            node = next_node[level] if level else np.uint64(tails[tail])
            words[node] = tails[tail]
            if level + np.uint64(1) < order:
                first[node] = next_node[level + np.uint64(1)]
            next_node[level] += np.uint64(1)
            tail += np.uint64(1)
        counts[node] = ngram_counts[row]


def add_up(trie: Trie, levels: list[range]) -> None:
    """Adds the counts of their children to some nodes of each level but the top."""

    def add_chunk(chunk: slice) -> None:
        _add_up(trie.first, trie.log_probs, chunk.start, chunk.stop)

    for nodes in reversed(levels):
        list(parallel_map(add_chunk, chunks(nodes)))


@kernel
def _add_up(first: UInt32Array, counts: UInt32Array, start: int, stop: int) -> None:
    for node in range(start, stop):
        total = np.int64(counts[node])
        for child in range(first[node], first[node + 1]):
            total += counts[child]
        counts[node] = min(int(total), MOST_COUNT)
