"""The models that a selector compares, which must have seen about as much text as each other."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import BoolArray, Float64Array
from gramline.core.batches import Spool
from gramline.core.errors import InputError
from gramline.models.common.language.model import LanguageModel, language_models
from gramline.models.common.row_hashes import row_hashes, uniform
from gramline.models.contract import State, Uses
from gramline.models.counting import count, merged
from gramline.models.dataset import Dataset
from gramline.models.mixture.model import Mixture
from gramline.models.ngram.model import Ngram, NgramParams
from gramline.models.roles import Role
from gramline.models.selector.params import SelectorParams
from gramline.models.text.tokenizer import Tokenizer

_BYTES_PER_NGRAM = 7  # Of text, for each n-gram of a model's largest order. Roughly so in English.
_MOST_IMBALANCE = 4  # A larger ratio between the sizes of the two models gets a note.


def train(data: Dataset, params: SelectorParams, uses: Uses) -> State:
    given = language_models({role: uses[role] for role in ("domain", "general") if role in uses})
    # A cache would reward repetition.
    given = {role: m.without_cache if isinstance(m, Mixture) else m for role, m in given.items()}
    if ("general" in given) == (params.general is not None):
        raise InputError(
            "A selector needs general text to compare with. Give either --general FILE, such "
            "as the pool to select from, or --use general=MODEL."
        )
    tokenizers = [model.tokenizer for model in given.values()]
    if len({tokenizer.fingerprint for tokenizer in tokenizers}) > 1:
        raise InputError("The two models tokenise or normalise differently. Train them alike.")
    tokenizer = tokenizers[0] if given else Tokenizer.fit(params, uses, data.column("text"))
    domain = given.get("domain") or _fit(data, tokenizer, params.order)
    state = State(parts={"domain": domain})
    if params.general is None:
        state.parts["general_0"] = given["general"]
        ratio = _guess_text_bytes(given["general"]) / _guess_text_bytes(domain)
        if not 1 / _MOST_IMBALANCE < ratio < _MOST_IMBALANCE:
            state.notes.append(
                f"The general model is about {ratio:.2g} times the size of the domain's. "
                "Models of about equal size select better, and --general FILE makes those."
            )
    else:
        general = data.read_file(params.general, (Role("text"),))
        if "domain" in given:
            size = _guess_text_bytes(domain)
        else:
            size = sum(map(_text_bytes, data.column("text")))
        order = domain.order if isinstance(domain, Ngram) else params.order
        for half, sample in enumerate(_two_samples(general, size, params.seed)):
            state.parts[f"general_{half}"] = _fit(sample, tokenizer, order)
    if "domain" in given and data.columns:
        state.notes.append("The rows were not trained on, since the domain has a model.")
    return state


def _fit(data: Dataset, tokenizer: Tokenizer, order: int) -> Ngram:
    counts = merged(count(data.column("text"), tokenizer, order))
    params = NgramParams(order=order, **tokenizer.params.text_settings())
    return Ngram.from_counts(counts, params, tokenizer.state)


def draws(texts: pa.Array, seed: int) -> Float64Array:
    """A number in [0, 1) for each row, which depends on its text alone."""
    return uniform(row_hashes([texts], len(texts), seed + 2))


def _text_bytes(texts: pa.Array) -> int:
    return int(pc.sum(pc.binary_length(texts)).as_py() or 0)


def _guess_text_bytes(model: LanguageModel[Any]) -> int:
    """A guess at the bytes of text behind a model."""
    if isinstance(model, Ngram) and model.order > 2:
        return _BYTES_PER_NGRAM * int(np.diff(model.trie.levels).max())
    return int(len(model.vocabulary) ** 1.5)  # Heaps's law.


def _two_samples(general: Dataset, size: int, seed: int) -> list[Dataset]:
    """A sample of about `size` bytes of the rows that draw below 1/2, and one of the others."""
    # The share to sample is known only at the end. It can only fall, so one reading is enough.
    total, candidates = 0, Spool()
    for batch in general:
        total += _text_bytes(batch["text"])
        low, high = _at_ends(batch, size / max(total, 1), seed)
        candidates.add(batch.filter(low | high))
    rows: Iterable[pa.RecordBatch] = candidates
    share = min(size / max(total, 1), 0.5)
    while True:
        spools = Spool(), Spool()
        for batch in rows:
            for spool, chosen in zip(spools, _at_ends(batch, share, seed), strict=True):
                spool.add(batch.filter(chosen))
        samples = [Dataset(spool.__iter__, general.columns) for spool in spools]
        if all(map(_has_words, samples)):
            return samples
        if share == 0.5:
            return [general]
        # Long rows may leave a sample empty.
        rows, share = general, min(4 * share + 1 / max(total, 1), 0.5)


def _at_ends(batch: pa.RecordBatch, share: float, seed: int) -> tuple[BoolArray, BoolArray]:
    """Which rows have their draws in the lowest `share` of [0, 1), and which in the highest."""
    drawn = draws(batch["text"], seed)
    return drawn < share, drawn >= 1 - share


def _has_words(data: Dataset) -> bool:
    lettered = (pc.match_substring_regex(texts, r"[\pL\pN]") for texts in data.column("text"))
    return any(pc.any(matches).as_py() for matches in lettered)
