"""The language models. Each reads the target's training tokens as a different stream of words."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from gramline.core.arrays import Array, Float32Array, Int32Array, Int64Array, frozen
from gramline.core.memory import release_freed
from gramline.core.spill import Spill
from gramline.kernels import kernel
from gramline.kernels.hashing import mix
from gramline.models.common.search.lattice import LN10
from gramline.models.ngram.automaton import Automaton, advance
from gramline.models.ngram.model import Ngram
from gramline.models.text.sentences import EOS, FIRST_WORD, UNK
from gramline.models.translator.bitext import Bitext
from gramline.models.translator.features import LANGUAGE_MODELS
from gramline.models.translator.surface import GLUE

MODELS = len(LANGUAGE_MODELS)
COMMON_WORDS = 60  # These stay themselves in the model of endings.
ENDING_LETTERS = 2
BILINGUAL_ORDER, ENDING_ORDER = 3, 6
_MEMORY_SHARE = 0.1
_CACHE_SLOTS = 1 << 16


class LanguageModels(NamedTuple):
    automata: tuple[Automaton, ...]
    streams: Int32Array  # [token, model]: its word. The last row is for words passed through.
    weights: Array  # A model whose weight is 0 is skipped.

    @classmethod
    def of(cls, parts: Mapping[str, Any], streams: Int32Array, weights: Array) -> "LanguageModels":
        # Kernels are compiled for one number of models, so a missing one has a stand-in.
        automata = tuple(parts.get(name, parts["lm"]).automaton for name in LANGUAGE_MODELS)
        return cls(automata, frozen(streams), frozen(weights))


class ScoreCache(NamedTuple):
    """Recent results of `advance`. A slot has a key made of state and word, and the next state."""

    slots: Int64Array  # [model, slot, 2]
    log_probs: Float32Array

    @classmethod
    def empty(cls) -> "ScoreCache":
        shape = MODELS, _CACHE_SLOTS
        return cls(np.zeros((*shape, 2), np.int64), np.zeros(shape, np.float32))


def train_models(
    bitext: Bitext, order: int, extra_lm: Ngram | None
) -> tuple[dict[str, Ngram], Int32Array]:
    """The models by name, and their streams."""
    words, ids, offsets = bitext.target
    # With its linked source word, a token gives context across phrases (Niehues et al. 2011).
    linked = bitext.linked_words()
    pairs = np.asarray(pc.dictionary_encode(ids.astype(np.int64) << 32 | linked + 1).indices)
    del linked
    # Endings and common words stand in for parts of speech, and carry agreement.
    common = np.zeros(len(words), np.bool_)
    common[np.argsort(-np.bincount(ids, minlength=len(words)), kind="stable")[:COMMON_WORDS]] = True
    whole = pc.binary_replace_slice(words, 0, 0, " ")  # The space sets them apart from endings.
    endings = pc.if_else(common, whole, pc.utf8_slice_codeunits(words, -ENDING_LETTERS))
    inputs = {
        "lm": (ids, order),
        "bilingual_lm": (pairs, BILINGUAL_ORDER),
        "ending_lm": (np.asarray(pc.dictionary_encode(endings).indices)[ids], ENDING_ORDER),
    }
    # Each model would take memory as if it were the only one, so they move to a common share.
    spill, models = Spill(_MEMORY_SHARE), {}
    streams = spill.zeros((len(ids) + 1) * MODELS, np.int32).reshape(-1, MODELS)
    streams[:] = UNK
    for number, (name, (stream, stream_order)) in enumerate(inputs.items()):
        streams[:-1, number] = stream + FIRST_WORD
        size = int(stream.max()) + 1
        models[name] = _moved(Ngram.from_ids(stream, offsets, size, stream_order), spill)
        release_freed()
    if extra_lm is not None:
        models["extra_lm"] = extra_lm
        normalized = extra_lm.tokenizer.normalize(pc.utf8_trim(words, GLUE))
        streams[:-1, -1] = extra_lm.word_ids(normalized)[ids]
    return models, streams


def _moved(model: Ngram, spill: Spill) -> Ngram:
    arrays = {name: spill.copy(array) for name, array in model.state.arrays.items()}
    return Ngram(model.params, replace(model.state, arrays=arrays))


@kernel
def score_tokens(
    models: LanguageModels,
    cache: ScoreCache,
    first: int,
    length: int,
    ending: bool,
    states: Int64Array,
    log_probs: Array,
) -> float:
    """Moves each model's state over some training tokens, and the sentence's end if `ending`.

    It leaves each model's log probability in `log_probs`, and gives their weighted sum.
    """
    automata, streams, weights = models
    slots, cached = cache
    total, stop = 0.0, first + length
    for model in range(MODELS):
        state, log_prob = states[model], 0.0
        for token in range(first, stop + ending if weights[model] else first):
            word: Any = np.int64(streams[np.uint64(token), model] if token < stop else EOS)
            key = (state + 2) << 31 | word
            slot = mix(key) & np.uint64(_CACHE_SLOTS - 1)
            if slots[model, slot, 0] != key:
                slots[model, slot, 0] = key
                cached[model, slot], slots[model, slot, 1] = advance(automata[model], state, word)
            log_prob += cached[model, slot]
            state = slots[model, slot, 1]
        states[model], log_probs[model] = state, log_prob * LN10
        total += weights[model] * log_probs[model]
    return total
