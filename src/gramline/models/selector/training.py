"""The models that a selector compares, which must have seen about as much text as each other."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Float64Array
from gramline.core.batches import Spool
from gramline.models.common.row_hashes import row_hashes, uniform
from gramline.models.counting import count, merged
from gramline.models.dataset import Dataset
from gramline.models.ngram.language import LanguageModel
from gramline.models.ngram.model import Ngram, NgramParams
from gramline.models.text.tokenizer import TextParams, Tokenizer

_BYTES_PER_NGRAM = 7  # Of text, for each n-gram of a model's largest order. Roughly so in English.


def fit(data: Dataset, tokenizer: Tokenizer, order: int) -> Ngram:
    run = merged(count(data.column("text"), tokenizer, order))
    settings = {name: getattr(tokenizer.params, name) for name in TextParams.describe()}
    return Ngram.from_counts(run, NgramParams(order=order, **settings), tokenizer.state)


def draws(texts: pa.Array, seed: int) -> Float64Array:
    """A number in [0, 1) for each row, which depends on its text alone."""
    return uniform(row_hashes([texts], len(texts), seed + 2))


def text_size(data: Dataset) -> int:
    return sum(pc.sum(pc.binary_length(texts)).as_py() or 0 for texts in data.column("text"))


def seen_size(model: LanguageModel[Any]) -> int:
    """A guess at the bytes of text behind a model."""
    if isinstance(model, Ngram) and model.order > 2:
        return _BYTES_PER_NGRAM * int(np.diff(model.trie.levels).max())
    return int(len(model.vocabulary) ** 1.5)  # Heaps's law.


def two_samples(general: Dataset, size: int, seed: int) -> list[Dataset]:
    """A sample of about `size` bytes of the rows that draw below 1/2, and one of the others."""
    total = max(text_size(general), 1)
    share = min(size / total, 0.5)
    while True:
        spools = Spool(), Spool()
        for batch in general:
            drawn = draws(batch["text"], seed)
            spools[0].add(batch.filter(drawn < share))
            spools[1].add(batch.filter(drawn >= 1 - share))
        samples = [Dataset(spool.__iter__, general.columns) for spool in spools]
        if all(map(_has_words, samples)):
            return samples
        if share == 0.5:
            return [general]
        share = min(4 * share + 1 / total, 0.5)  # Long rows may leave a sample empty.


def _has_words(data: Dataset) -> bool:
    lettered = (pc.match_substring_regex(texts, r"[\pL\pN]") for texts in data.column("text"))
    return any(pc.any(own).as_py() for own in lettered)
