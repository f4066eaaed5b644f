"""Documents as bags of words, and the settings of the kinds that read them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Int32Array, Int64Array, frozen, joined_ranges, offsets_of
from gramline.core.batches import SMALL_BATCH_BYTES
from gramline.core.settings import about
from gramline.kernels import kernel
from gramline.models.dataset import Dataset
from gramline.models.text.tokenizer import TextParams
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import Vocabulary

MOST_WORDS = 100_000


class DocumentParams(TextParams, frozen=True, kw_only=True):
    """For kinds that ask what a document is about, which letter case seldom changes."""

    lowercase: Annotated[
        bool, about("Turn text into lower case. Off with the whitespace tokenizer, unless set.")
    ] = True

    @classmethod
    def parse(cls, values: Mapping[str, Any], what: str = "setting") -> Self:
        return super().parse({"lowercase": values.get("tokenizer") != "whitespace", **values}, what)


class BagParams(DocumentParams, frozen=True, kw_only=True):
    """For kinds that read documents in a trimmed vocabulary."""

    trim: Annotated[
        bool | Literal["auto"],
        about(
            "Leave out rare words, function words, and tokens with no letter. "
            "auto does so unless the tokenizer is whitespace."
        ),
    ] = "auto"
    min_documents: Annotated[
        Annotated[int, about("", ge=1)] | None,
        about("Keep words in at least this many documents. Trimming uses 1 to 5, by corpus size."),
    ] = None
    max_share: Annotated[
        Annotated[float, about("", gt=0, le=1)] | None,
        about("Keep words in at most this share of documents, in place of finding function words."),
    ] = None
    max_words: Annotated[
        Annotated[int, about("", ge=1)] | None,
        about(f"Keep this many words, those in most documents. Trimming uses {MOST_WORDS:,}."),
    ] = None

    @property
    def trims(self) -> bool:
        return self.tokenizer != "whitespace" if self.trim == "auto" else bool(self.trim)


class Bags(NamedTuple):
    """Compressed sparse rows. A document's words come in the order of their first use."""

    offsets: Int64Array  # Document d has the entries from offsets[d] up to offsets[d + 1].
    words: Int32Array
    counts: Int32Array

    @classmethod
    def of(cls, ids: Int32Array, offsets: Int64Array, size: int) -> "Bags":
        """Counts each document's ids in a vocabulary of `size` words, less the unknown ones."""
        words, counts = np.empty(len(ids), np.int32), np.empty(len(ids), np.int32)
        bags = cls(np.zeros(len(offsets), np.int64), words, counts)
        _count(ids, offsets, np.full(size, -1, np.int32), *bags)
        return cls(bags.offsets, bags.words[: bags.offsets[-1]], bags.counts[: bags.offsets[-1]])

    @classmethod
    def joined(cls, batches: Sequence["Bags"]) -> "Bags":
        offsets = offsets_of(np.concatenate([np.diff(bags.offsets) for bags in batches]))
        words, counts = [bags.words for bags in batches], [bags.counts for bags in batches]
        return cls(offsets, np.concatenate(words), np.concatenate(counts))

    def take(self, documents: Int64Array) -> "Bags":
        starts = self.offsets[documents]
        lengths = self.offsets[documents + 1] - starts
        entries = joined_ranges(starts, lengths)
        return Bags(offsets_of(lengths), self.words[entries], self.counts[entries])

    def renumbered(self, ids: Int32Array) -> "Bags":
        """With `ids[w]` for each word w, and without those whose new id is UNKNOWN."""
        words = ids[self.words]
        kept = np.flatnonzero(words >= 0)
        return Bags(np.searchsorted(kept, self.offsets), words[kept], self.counts[kept])

    def frozen(self) -> "Bags":
        return Bags(frozen(self.offsets), frozen(self.words), frozen(self.counts))


def bags_of(tokens: Tokens, vocabulary: Vocabulary) -> Bags:
    """One bag for each row."""
    return Bags.of(vocabulary.find(tokens), tokens.row_offsets, len(vocabulary))


def documents_of(data: Dataset) -> Iterator[pa.Array]:
    """In batches that are small enough for each thread to hold one's tokens and words."""
    return (batch.column("text") for batch in data.batches(SMALL_BATCH_BYTES))


@kernel
def _count(
    ids: Int32Array,
    token_offsets: Int64Array,
    entry_of: Int32Array,
    offsets: Int64Array,
    words: Int32Array,
    counts: Int32Array,
) -> None:
    """`entry_of` has each word's latest entry, which belongs to this document or an earlier one."""
    end = 0
    for document in range(token_offsets.size - 1):
        start = end
        for word in ids[token_offsets[document] : token_offsets[document + 1]]:
            if word >= 0:
                entry = np.int64(entry_of[np.uint32(word)])
                new = entry < start
                # A new entry is always written, and kept only if needed. That saves a branch.
                words[end], counts[end] = word, 0
                entry = np.int64(end) if new else entry
                counts[entry] += 1
                entry_of[np.uint32(word)] = entry
                end += int(new)
        offsets[document + 1] = end
