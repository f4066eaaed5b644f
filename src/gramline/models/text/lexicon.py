"""The words of a corpus of documents, and which of them are worth counting in bags."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import BoolArray, Float64Array, Int32Array, Int64Array
from gramline.core.threads import parallel_map
from gramline.kernels import kernel
from gramline.models.dataset import no_usable_rows
from gramline.models.text.bags import MOST_WORDS, BagParams, Bags
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import Vocabulary

MOST_CANDIDATES = 1_000_000  # Words held while counting, which bounds the memory.
_LENGTH_BINS = 32
_MOST_DEFAULT_DOCUMENTS = 5  # The default `min_documents` grows with the corpus, up to this.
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
        """Only the words that are in `vocabulary`."""
        return self.commonest(None, vocabulary.find(Tokens.whole(self.vocabulary.words)) >= 0)


def find_lexicon(
    texts: Callable[[], Iterable[pa.Array]], tokenizer: Tokenizer, params: BagParams
) -> Lexicon:
    """The words that `params` keep, commonest first. `texts` gives each batch's documents."""
    most = params.max_words or (MOST_WORDS if params.trims else None)
    capacity = max(MOST_CANDIDATES, 2 * most) if most else None

    def batch_lexicons() -> Iterable[Lexicon]:
        return parallel_map(lambda batch: count_words(tokenizer(batch))[0], texts())

    candidates, exact = add_up(batch_lexicons(), capacity)
    if not exact:  # A second pass counts the words that survived the first.
        candidates, _ = add_up(
            (batch.within(candidates.vocabulary) for batch in batch_lexicons()), None
        )
    if not candidates.tokens:
        raise no_usable_rows()
    lexicon = candidates.commonest(most, _wanted(candidates, params))
    if not len(lexicon.vocabulary):
        raise no_usable_rows(
            f"None of its {len(candidates.vocabulary):,} words is left after trimming. "
            "Set trim to false, lower min_documents, or raise max_share."
        )
    return lexicon


def count_words(tokens: Tokens) -> tuple[Lexicon, Bags]:
    """A batch's words, and its documents in those words."""
    vocabulary, offsets = Vocabulary(), tokens.row_offsets
    bags = Bags.of(vocabulary.add(tokens), offsets, len(vocabulary))
    frequencies, counts = np.zeros((2, len(vocabulary)), np.int64)
    _add_up_words(bags.words, bags.counts, frequencies, counts)
    _, length_bits = np.frexp(np.diff(offsets))
    lengths = np.bincount(length_bits, minlength=_LENGTH_BINS)
    return Lexicon(vocabulary, frequencies, counts, lengths, int(offsets[-1])), bags


def add_up(lexicons: Iterable[Lexicon], capacity: int | None) -> tuple[Lexicon, bool]:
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
    padding = (0, len(total.vocabulary) - len(total.counts))
    frequencies, counts = np.pad(total.frequencies, padding), np.pad(total.counts, padding)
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
            defaults.append(frequencies >= min(powers_of_ten, _MOST_DEFAULT_DOCUMENTS))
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
    plain = pc.replace_substring(pc.utf8_lower(candidates.vocabulary.words), "’", "'")
    flagged = np.array(pc.is_in(plain, value_set=pa.array(_ENGLISH.split())))
    expected = _documents_by_chance(candidates, candidates.counts[common])
    flagged[common] |= candidates.frequencies[common] > _LEAST_EVENNESS * expected
    return flagged


def _documents_by_chance(corpus: Lexicon, counts: Int64Array) -> Float64Array:
    """How many documents would have a word of each count, if its tokens fell at random."""
    documents = corpus.lengths[1:]
    # Each bin's geometric middle, scaled so that the documents add up to the corpus's tokens.
    lengths = 2.0 ** (np.arange(1, _LENGTH_BINS) - 0.5)
    lengths *= corpus.tokens / (lengths @ documents)
    chance_of_absence = (1 - counts[:, None] / corpus.tokens) ** lengths
    return np.asarray((1 - chance_of_absence) @ documents)


@kernel
def _add_up_words(
    words: Int32Array, counts: Int32Array, frequencies: Int64Array, totals: Int64Array
) -> None:
    for entry in range(words.size):
        word = np.uint32(words[entry])
        frequencies[word] += 1
        totals[word] += counts[entry]
