"""The language models. Each sees a target token of the training text as a word of its own."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from gramline.core.arrays import Array, Float32Array, Int32Array, Int64Array, frozen
from gramline.kernels import kernel
from gramline.kernels.hashing import mix
from gramline.models.ngram.automaton import Automaton, advance
from gramline.models.ngram.model import Ngram
from gramline.models.text.sentences import EOS, FIRST_WORD, UNK
from gramline.models.translator.bitext import Bitext
from gramline.models.translator.extraction import Linked
from gramline.models.translator.features import LANGUAGE_MODELS
from gramline.models.translator.surface import GLUE

MODELS = len(LANGUAGE_MODELS)
COMMON_WORDS = 60  # These stay themselves in the model of endings.
ENDING = 2
BILINGUAL_ORDER, ENDING_ORDER = 3, 6
_CACHE_SLOTS = 1 << 16
_LN_10 = np.log(10)


class Languages(NamedTuple):
    automata: tuple[Automaton, ...]
    streams: Int32Array  # [token, model]: its word. The last token stands for one passed through.
    weights: Array  # A model with no weight is never asked.

    @classmethod
    def of(cls, parts: Mapping[str, Any], streams: Int32Array, weights: Array) -> "Languages":
        # Kernels are compiled for one number of models, so a missing one has a stand-in.
        automata = tuple(parts.get(name, parts["lm"]).automaton for name in LANGUAGE_MODELS)
        return cls(automata, frozen(streams), frozen(weights))


class Cache(NamedTuple):
    """Recent results of `advance`. A slot has a state with a word, and then the next state."""

    slots: Int64Array  # [model, slot, 2]
    log_probs: Float32Array

    @classmethod
    def empty(cls) -> "Cache":
        return cls(
            np.zeros((MODELS, _CACHE_SLOTS, 2), np.int64),
            np.zeros((MODELS, _CACHE_SLOTS), np.float32),
        )


def train_models(
    bitext: Bitext, order: int, extra: Ngram | None
) -> tuple[dict[str, Ngram], Int32Array]:
    """The models by name, and their streams."""
    words, ids, offsets = bitext.target
    # With its linked source word, a token gives context across phrases (Niehues et al. 2011).
    linked = np.append(bitext.source.ids, -1)[Linked.both(bitext)[1].last]
    pairs = np.asarray(pc.dictionary_encode(ids.astype(np.int64) << 32 | linked + 1).indices)
    del linked
    # Endings and common words stand in for parts of speech, and carry agreement.
    common = np.zeros(len(words), np.bool_)
    common[np.argsort(-np.bincount(ids, minlength=len(words)), kind="stable")[:COMMON_WORDS]] = True
    endings = pc.if_else(
        common, pc.binary_replace_slice(words, 0, 0, " "), pc.utf8_slice_codeunits(words, -ENDING)
    )
    views = {
        "lm": (ids, order),
        "bilingual_lm": (pairs, BILINGUAL_ORDER),
        "ending_lm": (np.asarray(pc.dictionary_encode(endings).indices)[ids], ENDING_ORDER),
    }
    models = {
        name: Ngram.from_ids(own, offsets, int(own.max()) + 1, own_order)
        for name, (own, own_order) in views.items()
    }
    streams = np.full((len(ids) + 1, MODELS), UNK, np.int32)
    for number, (own, _) in enumerate(views.values()):
        streams[:-1, number] = own + FIRST_WORD
    if extra is not None:
        models["extra_lm"] = extra
        streams[:-1, -1] = extra.word_ids(extra.tokenizer.normalize(pc.utf8_trim(words, GLUE)))[ids]
    return models, streams


@kernel
def score_tokens(
    languages: Languages,
    cache: Cache,
    first: int,
    length: int,
    ending: bool,
    states: Int64Array,
    log_probs: Array,
) -> float:
    """Moves each model's state over some tokens, and then over the sentence's end if `ending`.

    It leaves each model's log probability in `log_probs`, and gives their weighted sum.
    """
    automata, streams, weights = languages
    slots, cached = cache
    total = 0.0
    for model in range(MODELS):
        state, log_prob = states[model], 0.0
        for token in range(first, first + length + ending if weights[model] else first):
            word: Any = np.int64(
                streams[np.uint64(token), model] if token < first + length else EOS
            )
            key = (state + 2) << 31 | word
            slot = mix(key) & np.uint64(_CACHE_SLOTS - 1)
            if slots[model, slot, 0] != key:
                slots[model, slot, 0] = key
                cached[model, slot], slots[model, slot, 1] = advance(automata[model], state, word)
            log_prob += cached[model, slot]
            state = slots[model, slot, 1]
        states[model], log_probs[model] = state, log_prob * _LN_10
        total += weights[model] * log_probs[model]
    return total
