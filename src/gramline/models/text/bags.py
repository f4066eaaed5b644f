"""Documents as bags of words, and the trimmed vocabulary that they are counted in."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import BoolArray, Int32Array, Int64Array, frozen, offsets_of
from gramline.core.batches import SMALL_BATCH_BYTES
from gramline.core.settings import about
from gramline.core.threads import parallel_map
from gramline.kernels import kernel
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.text.tokenizer import TextParams, Tokenizer
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import Vocabulary

MOST_WORDS = 100_000
MOST_CANDIDATES = 1_000_000  # Words held while counting, which bounds the memory.
_LENGTH_BINS = 32
# A function word is among the commonest words, is in a good share of documents, and is in nearly
# as many as it would be if its tokens were spread at random.
_MOST_FUNCTION_WORDS = 200
_WORDS_PER_FUNCTION_WORD = 50
_COMMON_SHARE, _UBIQUITOUS_SHARE = 0.1, 0.9
_LEAST_EVENNESS = 0.65
_ENGLISH = """
the an this that these those some any each every all both either no other such
me my we us our you your he him his she her it its they them their there here
who whom whose which what when where why how
am is are was were be been being have has had do does did
can could will would shall should may might must
i'm i've i'd i'll you're we're they're he's she's it's that's there's
isn't aren't wasn't don't doesn't didn't can't won't wouldn't
of to in on at by for with from into about as than over under between through without up down out
and or but if so because while then not also only just very too more most
"""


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
        offsets = offsets_of(lengths)
        entries = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
        return Bags(offsets, self.words[entries], self.counts[entries])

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


class Lexicon(NamedTuple):
    """Words, and how they are spread over the documents of a corpus."""

    vocabulary: Vocabulary
    frequencies: Int64Array  # For each word, the documents that have it.
    counts: Int64Array  # For each word, its tokens.
    lengths: Int64Array  # For each b, the documents whose number of tokens has b bits.
    tokens: int

    @property
    def documents(self) -> int:
        """Those with any token."""
        return int(self.lengths[1:].sum())

    def commonest(self, most: int | None, among: BoolArray | None = None) -> "Lexicon":
        """The words in most documents, in that order."""
        order = np.argsort(-self.frequencies, kind="stable")
        kept = (order if among is None else order[among[order]])[:most]
        vocabulary = Vocabulary.of(self.vocabulary.words.take(kept))
        return self._replace(
            vocabulary=vocabulary, frequencies=self.frequencies[kept], counts=self.counts[kept]
        )

    def within(self, vocabulary: Vocabulary) -> "Lexicon":
        return self.commonest(None, vocabulary.find(Tokens.whole(self.vocabulary.words)) >= 0)


def find_lexicon(
    texts: Callable[[], Iterable[pa.Array]], tokenizer: Tokenizer, params: BagParams
) -> Lexicon:
    """The words that `params` keep, commonest first. `texts` gives each batch's documents."""
    most = params.max_words or (MOST_WORDS if params.trims else None)
    capacity = most and max(MOST_CANDIDATES, 2 * most)

    def surveys() -> Iterable[Lexicon]:
        return parallel_map(lambda batch: survey(tokenizer(batch))[0], texts())

    candidates, exact = combine(surveys(), capacity)
    if not exact:  # A second pass counts the words that survived the first.
        candidates, _ = combine((batch.within(candidates.vocabulary) for batch in surveys()), None)
    if not candidates.tokens:
        raise no_usable_rows()
    lexicon = candidates.commonest(most, _wanted(candidates, params))
    if not len(lexicon.vocabulary):
        raise no_usable_rows(
            f"None of its {len(candidates.vocabulary):,} words is left after trimming. "
            "Set trim to false, lower min_documents, or raise max_share."
        )
    return lexicon


def survey(tokens: Tokens) -> tuple[Lexicon, Bags]:
    """A batch's words, and its documents in those words."""
    vocabulary, offsets = Vocabulary(), tokens.row_offsets
    bags = Bags.of(vocabulary.add(tokens), offsets, len(vocabulary))
    frequencies, counts = np.zeros((2, len(vocabulary)), np.int64)
    _add_up_words(bags.words, bags.counts, frequencies, counts)
    lengths = np.bincount(np.frexp(np.diff(offsets))[1], minlength=_LENGTH_BINS)
    return Lexicon(vocabulary, frequencies, counts, lengths, int(offsets[-1])), bags


def combine(lexicons: Iterable[Lexicon], capacity: int | None) -> tuple[Lexicon, bool]:
    """The sum, and whether it is exact. Past `capacity` words, the rarer half is forgotten."""
    nothing = np.zeros(0, np.int64)
    total = Lexicon(Vocabulary(), nothing, nothing, np.zeros(_LENGTH_BINS, np.int64), tokens=0)
    exact = True
    for lexicon in lexicons:
        total = _merge(total, lexicon)
        if capacity and len(total.vocabulary) > capacity:
            total, exact = total.commonest(capacity // 2), False
    return total, exact


def _merge(total: Lexicon, added: Lexicon) -> Lexicon:
    ids = total.vocabulary.add(Tokens.whole(added.vocabulary.words))
    new = (0, len(total.vocabulary) - len(total.counts))
    frequencies, counts = np.pad(total.frequencies, new), np.pad(total.counts, new)
    frequencies[ids] += added.frequencies
    counts[ids] += added.counts
    lengths, tokens = total.lengths + added.lengths, total.tokens + added.tokens
    return Lexicon(total.vocabulary, frequencies, counts, lengths, tokens)


def _wanted(candidates: Lexicon, params: BagParams) -> BoolArray:
    """What the user set always holds. A default is skipped if it would leave no word."""
    frequencies, documents = candidates.frequencies, candidates.documents
    wanted: BoolArray = frequencies >= (params.min_documents or 1)
    wanted &= frequencies <= (params.max_share or 1) * documents
    defaults = []
    if params.trims:
        defaults.append(_look_like_words(candidates.vocabulary.words, params))
        if params.min_documents is None:
            powers_of_ten = len(str(documents)) - 1
            defaults.append(frequencies >= min(powers_of_ten, 5))
        if params.max_share is None:
            defaults.append(~_function_words(candidates))
    for default in defaults:
        if (wanted & default).any():
            wanted &= default
    return wanted


def _look_like_words(words: pa.Array, params: BagParams) -> BoolArray:
    """Tokens with a letter. One letter of an alphabet is a word only to the char tokenizer."""
    pattern = r"\pL" if params.tokenizer == "char" else r"\p{Lo}|\pL.|.\pL"
    return np.asarray(pc.match_substring_regex(words, pattern))


def _function_words(candidates: Lexicon) -> BoolArray:
    """Those of English, and common words that are spread nearly as evenly as chance would have it.

    A word with a subject comes in bursts, so it is in fewer documents than its count predicts.
    """
    share = candidates.frequencies / candidates.documents
    most = min(len(share) // _WORDS_PER_FUNCTION_WORD, _MOST_FUNCTION_WORDS)
    common = np.argsort(-share, kind="stable")[:most]
    common = common[share[common] > _COMMON_SHARE]
    common = np.union1d(common, np.flatnonzero(share > _UBIQUITOUS_SHARE))
    bin_lengths = 2.0 ** (np.arange(1, _LENGTH_BINS) - 0.5)
    bin_lengths *= candidates.tokens / (bin_lengths @ candidates.lengths[1:])
    absent = (1 - candidates.counts[common, None] / candidates.tokens) ** bin_lengths
    expected_documents = (1 - absent) @ candidates.lengths[1:]
    plain = pc.replace_substring(pc.utf8_lower(candidates.vocabulary.words), "’", "'")
    flagged = np.array(pc.is_in(plain, value_set=pa.array(_ENGLISH.split())))
    flagged[common] |= candidates.frequencies[common] > _LEAST_EVENNESS * expected_documents
    return flagged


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
                words[end], counts[end] = word, 0
                entry = np.int64(end) if new else entry
                counts[entry] += 1
                entry_of[np.uint32(word)] = entry
                end += int(new)
        offsets[document + 1] = end


@kernel
def _add_up_words(
    words: Int32Array, counts: Int32Array, frequencies: Int64Array, totals: Int64Array
) -> None:
    for entry in range(words.size):
        word = np.uint32(words[entry])
        frequencies[word] += 1
        totals[word] += counts[entry]
