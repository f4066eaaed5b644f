"""Which language a text is in, by the naive Bayes model that ships with `py3langid`.

The library walks its automaton of byte n-grams in Python. A kernel does the same walk here.
"""

import threading
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import (
    Array,
    Arrays,
    ByteArray,
    Float32Array,
    Int32Array,
    Int64Array,
    UInt32Array,
    frozen,
    string_bytes,
)
from gramline.core.files import cache_folder, replacing
from gramline.core.mapping import map_npy
from gramline.kernels import vector_kernel
from gramline.kernels.intrinsics import prefetch
from gramline.models.common.language_codes import short_code
from gramline.models.text.tokenizer import composed

LEAST_SCORE = 0.2  # Below this, the likeliest language is wrong more often than right.

# A long text is judged by this many evenly spaced samples.
_SAMPLES, _SAMPLE_BYTES = 6, 256
_WEIGHT_STEPS = 1024  # Log probabilities are kept as 16-bit multiples of 1 / 1024.
_WEIGHTS_PER_CACHE_LINE = 32
_PREFETCH_FEATURES = 4
_NO_LANGUAGE = "zxx"  # The model's class for numbers, markup and identifiers.
_lock = threading.Lock()


class _Tables(NamedTuple):
    moves: UInt32Array  # The next state, at 256 times a state's row plus the byte.
    rows: Int32Array  # Each state's row of `moves`.
    features: Int32Array  # The n-gram that each state has just read, or -1.
    weights: Array  # For each n-gram and class, its log probability.
    priors: Float32Array


def identify(texts: pa.Array, least_score: float = LEAST_SCORE) -> tuple[pa.Array, pa.Array]:
    """Each text's language, or null if unsure, and a score from 0 to 1 for the likeliest one.

    The code is from ISO 639-1 where there is one, and else from ISO 639-3.
    """
    tables, class_codes = _model()
    codes, code_of_class = np.unique(class_codes, return_inverse=True)
    shouted = pc.utf8_is_upper(texts)
    if shouted.true_count:
        texts = pc.if_else(shouted, pc.utf8_lower(texts), texts)
    best, scores = np.zeros(len(texts), np.int32), np.zeros(len(texts), np.float32)
    _classify(*string_bytes(composed(texts)), tables, code_of_class, best, scores)
    scores[codes[best] == _NO_LANGUAGE] = 0
    unsure = (scores < least_score) | (scores == 0)
    languages = pa.array(codes.tolist()).take(pa.array(best, mask=unsure))
    return languages, pa.array(scores.astype(np.float64).round(4))


def known_languages() -> list[str]:
    """The codes that `identify` can give."""
    return sorted(set(_model()[1]) - {_NO_LANGUAGE})


def _model() -> tuple[_Tables, list[str]]:
    with _lock:
        return _loaded()


@cache
def _loaded() -> tuple[_Tables, list[str]]:
    arrays = _arrays()
    # The model has a class for Nynorsk, so its "no" is Bokmål.
    codes = ["nb" if label == "no" else short_code(label) for label in arrays["labels"].tolist()]
    return _Tables(*(frozen(arrays[name]) for name in _Tables._fields)), codes


def _arrays() -> Arrays:
    """The model, which is unpacked once into the cache folder, since that takes half a second."""
    folder = cache_folder("languages") / f"py3langid-{version('py3langid')}-1"
    with suppress(OSError, ValueError, EOFError):
        names = (*_Tables._fields, "labels")
        return {name: map_npy(folder / f"{name}.npy") for name in names}
    arrays = _unpack()
    with suppress(OSError), replacing(folder) as draft:
        draft.mkdir()
        for name, array in arrays.items():
            np.save(draft / f"{name}.npy", array)
    return arrays


def _unpack() -> Arrays:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # type: ignore[import-untyped]

    model = LanguageIdentifier.from_model_file(MODEL_FILE)
    return {
        "moves": np.asarray(model.tk_nextmove, np.uint32),
        "rows": np.asarray(model.tk_row, np.int32),
        "features": np.asarray(model.tk_output, np.int32),
        "weights": (model.nb_ptc * np.float16(_WEIGHT_STEPS)).astype(np.int16),
        "priors": np.asarray(model.nb_pc, np.float32),
        "labels": np.array(model.nb_classes),
    }


@vector_kernel
def _classify(
    data: ByteArray,
    offsets: Int64Array,
    tables: _Tables,
    code_of_class: Int64Array,
    best: Int32Array,
    scores: Float32Array,
) -> None:
    moves, rows, features, weights, priors = tables
    counts = np.zeros(len(weights), np.int32)
    found = np.zeros(_SAMPLES * _SAMPLE_BYTES, np.int32)
    starts, states = np.zeros(_SAMPLES, np.int64), np.zeros(_SAMPLES, np.int64)
    evidence = np.zeros(len(priors), np.float32)
    shares = np.zeros(len(priors), np.float32)
    for row in range(len(best)):
        size = offsets[row + 1] - offsets[row]
        sampled = min(size, _SAMPLES * _SAMPLE_BYTES)
        samples = 1 if sampled == size else _SAMPLES
        for sample in range(samples):
            starts[sample] = offsets[row] + (size - sampled // samples) * sample // (_SAMPLES - 1)
            states[sample] = 0
        # Each step waits for memory, so the samples are walked side by side.
        for step in range(sampled // samples):
            for sample in range(samples):
                byte = data[starts[sample] + step]
                states[sample] = moves[np.int64(rows[states[sample]]) * 256 + byte]
                found[step * samples + sample] = features[states[sample]]
        distinct = 0
        for feature in found[:sampled]:
            if feature >= 0:
                found[distinct] = feature
                distinct += counts[feature] == 0
                counts[feature] += 1
        if distinct == 0:
            continue

        for label in range(len(priors)):
            evidence[label] = priors[label]
        for place, feature in enumerate(found[:distinct]):
            later = np.int64(found[min(place + _PREFETCH_FEATURES, distinct - 1)])
            for line in range(0, len(priors), _WEIGHTS_PER_CACHE_LINE):
                prefetch(weights, later * len(priors) + line)
            times = np.float32(np.log1p(counts[feature]) / _WEIGHT_STEPS)
            counts[feature] = 0
            weight = weights[feature]
            for label in range(len(priors)):
                evidence[label] += times * np.float32(weight[label])

        # Overlapping n-grams are not independent, so the evidence is tempered by the length.
        most, total = evidence[0], 0.0
        for label in range(len(priors)):
            most = max(most, evidence[label])
            shares[label] = 0
        for label in range(len(priors)):
            share = np.exp((evidence[label] - most) / np.sqrt(sampled))
            shares[code_of_class[label]] += share
            total += share
        for code in range(len(shares)):
            if shares[code] > shares[best[row]]:
                best[row] = code
        scores[row] = shares[best[row]] / total
