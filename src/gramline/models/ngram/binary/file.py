"""A binary file, mapped into memory and checked."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from gramline.core.arrays import ByteArray, Int32Array, owners_of
from gramline.core.errors import InputError
from gramline.core.progress import track
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.models.common.language.assembly import Block, Listed, assemble_listed, fill_prefixes
from gramline.models.common.language.trie import ZERO, Trie, check_size, chunks
from gramline.models.ngram.binary import probing, reversed_trie
from gramline.models.ngram.binary.header import Cursor, read_header
from gramline.models.ngram.binary.probing import Probing
from gramline.models.ngram.binary.reversed_trie import ReversedTrie, records_of
from gramline.models.ngram.binary.words import Words, read_words
from gramline.models.text.sentences import FIRST_WORD


class BinaryFile:
    """Opening reads the header and the vocabulary's hashes. The rest is checked on first use."""

    def __init__(self, name: str, data: ByteArray) -> None:
        self._cursor = Cursor(name, data)
        self.header = read_header(self._cursor)
        read_layout = probing.read_layout if self.header.is_probing else reversed_trie.read_layout
        self._hashes, self._layout = read_layout(self._cursor, self.header)

    @cached_property
    def words(self) -> Words:
        return read_words(self._cursor, self._hashes, self.header.has_words)

    @cached_property
    def tables(self) -> Probing | ReversedTrie:
        """Kernels trust these, and the format has no checksum, so every entry is looked at."""
        fields = self._cursor.data, self.words.file_ids, self._layout
        tables: Probing | ReversedTrie
        if self.header.is_probing:
            tables = Probing(*fields)
            is_sound = partial(probing.is_sound, tables)
        else:
            tables = ReversedTrie(*fields)
            is_sound = partial(reversed_trie.is_sound, tables)
        for n, sound in enumerate(parallel_map(is_sound, range(1, len(self._layout) + 1)), 1):
            self._cursor.expect(sound, f"its {n}-grams have a wrong key, pointer or number")
        return tables

    def converted(self) -> Trie:
        """The same model as one of our tries."""
        tables, spill = self.tables, Spill()
        if isinstance(tables, Probing):
            raise InputError(
                f"{self._cursor.name} is one of KenLM's probing files, which keep hashes and not "
                "n-grams. It can score, mix, select and decode, but this needs the n-grams. Use "
                "the ARPA file, or a file from `build_binary trie`."
            )
        check_size(sum(self.header.counts))
        listed = track(
            _ngrams(tables, spill), "Converting", lambda some: len(some.log_probs), "n-gram"
        )
        trie = assemble_listed(len(tables.file_ids), len(tables.layout), list(listed), spill)
        marks = trie.log_probs[:FIRST_WORD]
        marks[np.isnan(marks)] = ZERO
        fill_prefixes(trie)
        return trie.frozen()


def _ngrams(tables: ReversedTrie, spill: Spill) -> Iterator[Listed]:
    """All the n-grams, in our ids."""
    our_ids = np.zeros(tables.layout["count"][0], np.int32)
    our_ids[tables.file_ids[1:]] = np.arange(1, len(tables.file_ids))
    our_ids[0] = 0  # It is <unk>, though a missing sentence mark has that id too.

    def descend(n: int, chunk: slice, suffixes: Int32Array) -> Iterator[Listed]:
        records = records_of(tables, n, chunk)
        ids = np.column_stack([our_ids[records.words], suffixes])
        backoffs = records.backoffs if n < len(tables.layout) else records.backoffs[:0]
        yield Listed(n, Block.of(ids, spill), spill.copy(records.log_probs), spill.copy(backoffs))
        if n < len(tables.layout):
            first, parents = int(records.pointers[0]), owners_of(records.pointers)
            for children in chunks(range(first, int(records.pointers[-1]))):
                rows = parents[children.start - first : children.stop - first]
                yield from descend(n + 1, children, ids[rows])

    for chunk in chunks(range(len(our_ids))):
        yield from descend(1, chunk, np.zeros((chunk.stop - chunk.start, 0), np.int32))
