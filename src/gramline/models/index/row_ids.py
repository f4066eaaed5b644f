"""The ids of a shard's rows, compressed in blocks. Plain, they could outweigh short rows."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.arrays import (
    Array,
    ByteArray,
    Int64Array,
    offsets_of,
    string_bytes,
    strings_from,
)

_BLOCK_ROWS = 1024
_CODEC = "zstd"


class RowIds(NamedTuple):
    """A block holds the length of each of its ids, with zeros to fill it, and then their bytes."""

    id_blocks: ByteArray
    block_offsets: Int64Array
    block_sizes: Int64Array  # Before compression.

    @classmethod
    def of(cls, ids: pa.Array) -> "RowIds":
        blocks, sizes = [], []
        for start in range(0, len(ids), _BLOCK_ROWS):
            letters, offsets = string_bytes(ids[start : start + _BLOCK_ROWS])
            lengths = np.zeros(_BLOCK_ROWS, np.int32)
            lengths[: len(offsets) - 1] = np.diff(offsets)
            blocks.append(pa.compress(lengths.tobytes() + letters.tobytes(), _CODEC, asbytes=True))
            sizes.append(lengths.nbytes + letters.nbytes)
        offsets = offsets_of(np.array([len(block) for block in blocks]))
        return cls(np.frombuffer(b"".join(blocks), np.uint8), offsets, np.array(sizes, np.int64))

    def take(self, rows: Array) -> pa.Array:
        numbers, places = np.unique(rows // _BLOCK_ROWS, return_inverse=True)
        blocks = pa.chunked_array(map(self._block, numbers), pa.string())
        return blocks.take(places * _BLOCK_ROWS + rows % _BLOCK_ROWS).combine_chunks()

    def _block(self, number: int) -> pa.Array:
        compressed = self.id_blocks[self.block_offsets[number] : self.block_offsets[number + 1]]
        content = pa.decompress(compressed, self.block_sizes[number], _CODEC)
        lengths = np.frombuffer(content, np.int32, _BLOCK_ROWS)
        return strings_from(np.frombuffer(content, np.uint8)[lengths.nbytes :], offsets_of(lengths))
