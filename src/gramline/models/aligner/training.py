"""An aligner's training, from rows to saved state."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from gramline.core.arrays import Array, Arrays, Int32Array
from gramline.core.progress import quantity
from gramline.models.aligner.blocks import LONGEST
from gramline.models.aligner.cleaning import mismatched_scores
from gramline.models.aligner.corpus import Corpus
from gramline.models.aligner.em import Statistics, expect, maximize
from gramline.models.aligner.inference import JUMP_CLASSES, Prior, word_parameters
from gramline.models.aligner.params import AlignerParams
from gramline.models.aligner.words import Words
from gramline.models.common.parallel_text import SIDES
from gramline.models.common.trace import Trace
from gramline.models.contract import State
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.vocabulary import Vocabulary

WARM_UP_TOKENS = 480_000
_PASSES_WITHOUT_JUMPS, _PASSES_WITH_JUMPS = 4, 3  # Of the warm-up.
TENSIONS = {"ibm1": 0.0, "ibm2": 4.0, "hmm": 0.75}  # The HMM's is for its warm-up.
LOCALITY, REUSE_PENALTY = 12.0, 2.0
_LARGE_TOKENS = 4_000_000
_UNSPACED_TOKENS = 3  # Text with more tokens than this in a field counts as having no spaces.


def fit(data: Dataset, params: AlignerParams, tokenizer: Tokenizer, start: Arrays | None) -> State:
    """`start` is a saved model's arrays. Its counts stay, and those of `data` are added to them."""
    vocabularies = [
        Vocabulary.of(Words.from_arrays(start, side).vocabulary.words) if start else Vocabulary()
        for side in SIDES
    ]
    corpus = Corpus.read(data, tokenizer, vocabularies)
    if not corpus.tokens:
        raise no_usable_rows("A pair needs words on both sides.")
    sizes = [len(vocabulary) for vocabulary in vocabularies]
    words = [Words.of(vocabulary) for vocabulary in vocabularies]
    forms = [side.known for side in words]
    statistics = earlier = (
        Statistics.from_arrays(start, sizes) if start else Statistics.zeros(sizes)
    )
    jump_classes = {
        f"{side}_habits": _jump_classes(occurrences, start[f"{side}_habits"] if start else None)
        for side, occurrences in zip(SIDES, corpus.occurrences, strict=True)
    }

    def parameters(model: str, final: bool = False) -> Arrays:
        tension, null = TENSIONS[params.model], params.null_probability
        # The penalty takes a second pass, which adds little to what a large corpus teaches.
        penalty = REUSE_PENALTY if final or corpus.tokens <= WARM_UP_TOKENS else 0
        prior = np.array(Prior(model == "hmm", tension, null, LOCALITY, penalty))
        return maximize(statistics, forms, params.discount, final) | jump_classes | {"prior": prior}

    trace = Trace("Aligning")
    for phase, model, pairs, iterations in _stages(corpus, data, params, bool(start)):
        for _ in trace.iterate(phase, iterations):
            arrays = parameters(model)
            statistics = earlier  # Frees the last iteration's counts before the next are made.
            statistics, objective = expect(pairs, arrays, forms, earlier)
            del arrays
            trace.record(objective)

    state, arrays = tokenizer.state, parameters(params.model, final=True)
    state.arrays |= arrays | statistics.to_arrays()
    for side, side_words in zip(SIDES, words, strict=True):
        state.arrays |= side_words.to_arrays(side)
        arrays |= word_parameters(state.arrays, side, side_words.known)
    state.arrays["mismatched_scores"] = mismatched_scores(corpus, arrays, params.seed)
    source_characters, target_characters = map(_characters, vocabularies, statistics.occurrences)
    tokens = np.array([side.sum() for side in corpus.occurrences])
    unspaced = bool((tokens > _UNSPACED_TOKENS * corpus.fields).any())
    state.meta = {"length_ratio": target_characters / source_characters, "unspaced": unspaced}
    state.trace = trace.iterations
    if corpus.long_pairs:
        state.notes.append(
            f"{quantity(corpus.long_pairs, 'pair')} had over {LONGEST:,} tokens on a side. Such "
            "pairs are aligned in equal segments. Split them into sentences for better links."
        )
    if statistics.pruned:
        state.notes.append("The rarest pairs of words were dropped to keep to the memory limit.")
    if unspaced:
        state.notes.append("A side has few spaces, so links count the model's tokens, not words.")
    return state


def _jump_classes(occurrences: Array, saved: Int32Array | None) -> Int32Array:
    """Each word's jump class, and last that of unknown words. Class 0 is the sentence's start."""
    classes = np.full(len(occurrences) + 1, JUMP_CLASSES - 1, np.int32)
    if saved is None:
        commonest = np.argsort(-occurrences, kind="stable")[: JUMP_CLASSES - 2]
        classes[commonest] = 1 + np.arange(len(commonest))
    else:
        classes[: len(saved)] = saved
    return classes


def _stages(
    corpus: Corpus, data: Dataset, params: AlignerParams, resuming: bool
) -> Iterator[tuple[str, str, Corpus, int]]:
    """Each stage's name, model, pairs and number of iterations.

    Early iterations have dense counts and learn only common words, so a sample is enough for them.
    """
    sampled = corpus.tokens > WARM_UP_TOKENS
    if not resuming:
        sample = corpus.sample(WARM_UP_TOKENS, data.shards()) if sampled else corpus
        yield "warm-up without jumps", "ibm", sample, _PASSES_WITHOUT_JUMPS
        if sampled and params.model == "hmm":
            yield "warm-up", params.model, sample, _PASSES_WITH_JUMPS
    usual = 2 if corpus.tokens > _LARGE_TOKENS else 3 if sampled else 4
    yield params.model, params.model, corpus, params.iterations or usual


def _characters(vocabulary: Vocabulary, occurrences: Array) -> float:
    return float((np.asarray(pc.utf8_length(vocabulary.words)) * occurrences).sum())
