"""A stand-in for the `kenlm` module: `import gramline.kenlm as kenlm`.

The names, results and exceptions are that module's. A model may also be one that Gramline saved.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.errors import InputError
from gramline.models.common.language.model import Context
from gramline.models.common.language.model import LanguageModel as AnyLanguageModel
from gramline.models.loading import open_model
from gramline.models.text.sentences import BOS, EOS, UNK

__all__ = [
    "ARPALoadComplain",
    "Config",
    "FullScoreReturn",
    "LanguageModel",
    "LoadMethod",
    "Model",
    "State",
]


class LoadMethod(IntEnum):
    """KenLM's ways to load a file. They have no effect here."""

    LAZY = 0
    POPULATE_OR_LAZY = 1
    POPULATE_OR_READ = 2
    READ = 3
    PARALLEL_READ = 4


class ARPALoadComplain(IntEnum):
    """When KenLM warns that ARPA files load slowly. It has no effect here."""

    ALL = 0
    EXPENSIVE = 1
    NONE = 2


@dataclass
class Config:
    """Accepted, and not needed: a model is always mapped into memory."""

    load_method: int = LoadMethod.POPULATE_OR_READ
    show_progress: bool = True
    arpa_complain: int = ARPALoadComplain.ALL


class FullScoreReturn(NamedTuple):
    """A word's log10 probability, the length of its matched n-gram, and whether it is unknown."""

    log_prob: float
    ngram_length: int
    oov: bool


@dataclass(order=True, unsafe_hash=True, slots=True)
class State:
    """The words that the next word depends on. A model's methods write into it."""

    context: Context = ()


class Model:
    """An ARPA file, a KenLM binary file, or a language model that Gramline saved."""

    def __init__(self, path: str | bytes | os.PathLike[str], config: Config | None = None) -> None:
        location = Path(os.fsdecode(path)).absolute()
        self.path = os.fsencode(location)
        try:
            model = open_model(location)
        except InputError as error:
            raise OSError(f"Cannot read model '{path!s}' ({error})") from None
        if not isinstance(model, AnyLanguageModel):
            raise OSError(f"Cannot read model '{path!s}' (its kind is {model.kind})")
        self._model: AnyLanguageModel[Any] = model
        self.order = model.order

    def score(self, sentence: str | bytes, bos: bool = True, eos: bool = True) -> float:
        """The log10 probability of the words, after <s> if `bos` and with </s> if `eos`."""
        # Gramline would start a sentence at each line break, and escape marks inside a line.
        if isinstance(sentence, str) and "\n" not in sentence and "s>" not in sentence:
            return self._model.score(sentence, bos, eos)
        return sum((score[0] for score in self.full_scores(sentence, bos, eos)), 0.0)

    def perplexity(self, sentence: str | bytes) -> float:
        """The perplexity of one sentence, over its words and its end."""
        tokens = len(self._ids(sentence)) + self._model.ends_sentences
        return float(10.0 ** (-self.score(sentence) / max(tokens, 1)))

    def full_scores(
        self, sentence: str | bytes, bos: bool = True, eos: bool = True
    ) -> Iterator[tuple[float, int, bool]]:
        """Each word's log10 probability, the length of its n-gram, and whether it is unknown."""
        start = [BOS] if bos else []
        end = [EOS] if eos and self._model.ends_sentences else []
        ids = np.array([*start, *self._ids(sentence), *end], np.int32)
        log_probs, lengths = self._model.score_ids(ids, np.array([0, len(ids)]))
        columns = log_probs, lengths, ids == UNK
        yield from zip(*(column[len(start) :].tolist() for column in columns), strict=True)

    def BeginSentenceWrite(self, state: State) -> None:
        """Sets `state` to the start of a sentence."""
        state.context = (BOS,)[: self.order - 1]

    def NullContextWrite(self, state: State) -> None:
        """Sets `state` to no context at all."""
        state.context = ()

    def BaseScore(self, in_state: State, word: str, out_state: State) -> float:
        """The word's log10 probability after `in_state`. The state after it goes to `out_state`."""
        log_prob, out_state.context = self._model.advance(in_state.context, word)
        return log_prob

    def BaseFullScore(self, in_state: State, word: str, out_state: State) -> FullScoreReturn:
        """`BaseScore`, with the matched n-gram's length and whether the word is unknown."""
        word_id = self._model.id_of(word)
        _, length = self._model.score_after(in_state.context, word_id)
        return FullScoreReturn(self.BaseScore(in_state, word, out_state), length, word_id == UNK)

    def __contains__(self, word: str | bytes) -> bool:
        return self._model.knows(_as_text(word))

    def __repr__(self) -> str:
        return f"<Model from {self.path.rpartition(os.sep.encode())[2]!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path,)

    def _ids(self, sentence: str | bytes) -> list[int]:
        tokens = self._model.tokenizer(pa.array([_as_text(sentence)], pa.string()))
        ids: list[int] = self._model.token_ids(tokens).tolist()
        return ids


LanguageModel = Model  # Its older name.


def _as_text(text: str | bytes) -> str:
    if isinstance(text, bytes):
        return text.decode(errors="replace")
    if not isinstance(text, str):
        raise TypeError(f"Expected a string or bytes, not {type(text).__name__}.")
    return text
