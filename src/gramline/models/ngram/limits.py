"""What the parameters that limit a model's words and size allow it."""

import math
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, BoolArray, Int64Array
from gramline.core.errors import InputError
from gramline.core.limits import parse_size
from gramline.models.contract import State
from gramline.models.dataset import Dataset
from gramline.models.ngram import compact
from gramline.models.ngram.params import NgramParams
from gramline.models.roles import Role
from gramline.models.text.sentences import FIRST_WORD, MARKS, sorted_words
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.tokens import split

HEADER_BYTES = 8192  # Enough for model.json and the headers of the array files.


def listed_words(data: Dataset, path: str | None, tokenizer: Tokenizer) -> pa.Array | None:
    """MARKS and then the words of a `vocabulary` file, normalised and sorted."""
    if not path:
        return None
    batches = data.read_file(path, (Role("text"),)).column("text")
    lines = (pc.split_pattern(texts, "\n").flatten() for texts in batches)
    words = (split(tokenizer.normalize(texts), "whitespace").strings() for texts in lines)
    distinct = pc.unique(pa.concat_arrays([pa.array(MARKS), *words]))
    return sorted_words(distinct, np.arange(len(distinct)))[0]


def allowed_words(
    words: pa.Array, occurrences: Array, listed: pa.Array | None, max_words: int
) -> BoolArray:
    """The words that are listed and among the commonest, without MARKS."""
    allowed = np.ones(len(words), np.bool_) if listed is None else np.array(pc.is_in(words, listed))
    allowed[:FIRST_WORD] = False
    if max_words:
        commonest = np.lexsort((-occurrences, ~allowed))
        allowed[commonest[max_words:]] = False
    if not occurrences[allowed].any():
        raise no_words_left()
    return allowed


def no_words_left() -> InputError:
    return InputError("Pruning leaves no word. Check vocabulary, and the first number of prune.")


def size_check(
    params: NgramParams, words: pa.Array, state: State
) -> Callable[[Int64Array], bool] | None:
    """Whether levels of some sizes keep to the limits, if there are any. `state` is saved too."""
    if params.max_size is None and not params.max_ngrams:
        return None
    if 0 < params.max_ngrams < len(words):
        raise InputError(
            f"max_ngrams is {params.max_ngrams:,}, but the words alone are {len(words):,}. "
            "Raise it, or set max_words."
        )
    most_bytes = math.inf if params.max_size is None else _trie_budget(params, words, state)
    most_ngrams = params.max_ngrams or math.inf
    return lambda sizes: (
        sizes.sum() <= most_ngrams and compact.size_of(sizes, params.quantize) <= most_bytes
    )


def _trie_budget(params: NgramParams, words: pa.Array, state: State) -> int:
    """The bytes of `max_size` that are left for the trie."""
    vocabulary = compact.vocabulary_arrays(words, params.quantize)
    fixed = HEADER_BYTES + _saved_bytes(state) + sum(array.nbytes for array in vocabulary.values())
    unigrams_only = np.array([len(words)] + [0] * (params.order - 1))
    smallest = fixed + compact.size_of(unigrams_only, params.quantize)
    budget = parse_size(params.max_size or 0)
    if budget < smallest:
        raise InputError(
            f'max_size is "{params.max_size}", but the {len(words):,} words alone need '
            f"{math.ceil(smallest / 1024)}KB. Raise it, or set max_words or quantize."
        )
    return budget - fixed


def _saved_bytes(state: State) -> int:
    """About what a state's arrays and the models inside it take on disk."""
    arrays = sum(array.nbytes for array in state.arrays.values())
    return arrays + sum(_saved_bytes(inner.state) + HEADER_BYTES for inner in state.parts.values())
