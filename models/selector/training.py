"""The models that a selector compares, over one closed vocabulary."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Float64Array, frozen
from gramline.core.batches import Spool
from gramline.models.counting import count, merged
from gramline.models.counting.corpus import TextRun
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.keys import row_hashes, uniform
from gramline.models.ngram.model import Ngram, NgramParams
from gramline.models.text.sentences import FIRST_WORD, MARKS, UNK
from gramline.models.text.tokenizer import TextParams, Tokenizer
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import UNKNOWN, Vocabulary

_UNK_BYTES = np.frombuffer(MARKS[UNK].encode(), np.uint8)


class ClosedTokenizer(Tokenizer):
    """Gives <unk> for every token that is not among `words`."""

    def __init__(self, tokenizer: Tokenizer, words: pa.Array) -> None:
        super().__init__(tokenizer.params, tokenizer.state)
        self.words = words
        self._vocabulary = Vocabulary.of(words)

    def __call__(self, texts: pa.Array) -> Tokens:
        tokens = super().__call__(texts)
        data = np.concatenate([tokens.data, _UNK_BYTES])
        tokens.spans[self._vocabulary.find(tokens) == UNKNOWN] = len(tokens.data), len(data)
        return tokens._replace(data=frozen(data))


def common_words(data: Dataset, tokenizer: Tokenizer, least: int) -> pa.Array:
    """The marks, and the words seen `least` times or more, or as often as the commonest."""
    run = merged(count(data.column("text"), tokenizer, 1))
    if len(run.words) == FIRST_WORD:
        raise no_usable_rows()
    common = run.occurrences >= min(least, run.occurrences[FIRST_WORD:].max())
    common[:FIRST_WORD] = True
    return run.words.filter(common)


def fit(data: Dataset, tokenizer: Tokenizer, order: int) -> Ngram:
    runs = count(data.column("text"), tokenizer, order)
    if isinstance(tokenizer, ClosedTokenizer):
        # A word of the vocabulary that this text lacks must be rare here, and not unknown.
        runs.append(TextRun(tokenizer.words, np.zeros(len(tokenizer.words), np.int64), order, []))
    settings = {name: getattr(tokenizer.params, name) for name in TextParams.describe()}
    return Ngram.from_counts(merged(runs), NgramParams(order=order, **settings), tokenizer.state)


def draws(texts: pa.Array, seed: int) -> Float64Array:
    """A number in [0, 1) for each row, which depends on its text alone."""
    return uniform(row_hashes([texts], len(texts), seed + 2))


def size_of(data: Dataset) -> int:
    return sum(pc.sum(pc.binary_length(texts)).as_py() or 0 for texts in data.column("text"))


def two_samples(general: Dataset, size: int | None, seed: int) -> list[Dataset]:
    """A sample of about `size` bytes from the rows that draw below 1/2, and one from the others."""
    share = 0.5 if size is None else min(size / max(size_of(general), 1), 0.5)
    spools = Spool(), Spool()
    for batch in general:
        drawn = draws(batch["text"], seed)
        spools[0].add(batch.filter(drawn < share))
        spools[1].add(batch.filter(drawn >= 1 - share))
    samples = [Dataset(spool.__iter__, general.columns) for spool in spools]
    # A few long rows may leave a sample empty.
    return samples if all(map(_has_words, samples)) else [general]


def _has_words(data: Dataset) -> bool:
    return any(
        pc.any(pc.match_substring_regex(own, r"[\pL\pN]")).as_py() for own in data.column("text")
    )
