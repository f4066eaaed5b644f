"""An aligner's training, from rows to saved state."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Arrays
from gramline.models.aligner.cleaning import mismatched_scores
from gramline.models.aligner.corpus import Corpus, padded
from gramline.models.aligner.em import Evidence, expect, habits_of, maximize
from gramline.models.aligner.inference import HABITS, word_parameters
from gramline.models.aligner.params import AlignerParams
from gramline.models.aligner.sentences import LONGEST, SIDES
from gramline.models.aligner.words import Words
from gramline.models.common.trace import Trace
from gramline.models.contract import State
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.vocabulary import Vocabulary

WARM_UP_TOKENS = 480_000
TENSIONS = {"ibm1": 0.0, "ibm2": 4.0, "hmm": 0.5}  # The HMM's is for its warm-up.
_LARGE_TOKENS = 4_000_000
_UNSPACED = 3  # Tokens in a space-separated word, above which such words are no use as positions.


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
    forms = [own.known for own in words]
    evidence = earlier = Evidence.from_arrays(start, sizes) if start else Evidence.none(sizes)
    fixed = {}
    for side, size, occurrences in zip(SIDES, sizes, corpus.occurrences, strict=True):
        habits = padded(start[f"{side}_habits"], size + 1) if start else habits_of(occurrences)
        fixed[f"{side}_habits"] = np.where(habits, habits, HABITS - 1).astype(np.int32)

    def parameters(model: str, final: bool = False) -> Arrays:
        prior = np.array([model == "hmm", TENSIONS[params.model], params.null_probability])
        return maximize(evidence, forms, params.discount, final) | fixed | {"prior": prior}

    trace = Trace("Aligning")
    for phase, model, rows, count in _stages(corpus, data, params, bool(start)):
        for _ in trace.iterate(phase, count):
            arrays, evidence = parameters(model), earlier  # The last counts make room for the next.
            evidence, objective = expect(rows, arrays, forms, earlier)
            del arrays
            trace.record(objective)

    state, arrays = tokenizer.state, parameters(params.model, final=True)
    state.arrays |= arrays | evidence.to_arrays()
    for side, own, own_forms in zip(SIDES, words, forms, strict=True):
        state.arrays |= own.to_arrays(side)
        arrays |= word_parameters(state.arrays, side, own_forms)
    state.arrays["mismatched_scores"] = mismatched_scores(corpus, arrays, params.seed)
    characters = [
        _characters(v.words, n) for v, n in zip(vocabularies, evidence.occurrences, strict=True)
    ]
    unspaced = any(
        n.sum() > _UNSPACED * fields
        for n, fields in zip(corpus.occurrences, corpus.fields, strict=True)
    )
    state.meta = {"length_ratio": characters[1] / characters[0], "unspaced": bool(unspaced)}
    state.trace = trace.iterations
    state.notes = _notes(corpus, evidence, bool(unspaced))
    return state


def _stages(
    corpus: Corpus, data: Dataset, params: AlignerParams, started: bool
) -> Iterator[tuple[str, str, Corpus, int]]:
    """Early iterations have dense counts and teach only common words, so a sample does for them."""
    sampled = corpus.tokens > WARM_UP_TOKENS
    if not started:
        sample = corpus.sample(WARM_UP_TOKENS, data.shards()) if sampled else corpus
        yield "warm-up without jumps", "ibm", sample, 4
        if sampled and params.model == "hmm":
            yield "warm-up", params.model, sample, 3
    usual = 2 if corpus.tokens > _LARGE_TOKENS else 3 if sampled else 4
    yield params.model, params.model, corpus, params.iterations or usual


def _characters(words: pa.Array, occurrences: np.ndarray) -> float:
    return float((np.asarray(pc.utf8_length(words)) * occurrences).sum())


def _notes(corpus: Corpus, evidence: Evidence, unspaced: bool) -> list[str]:
    notes = {
        f"{corpus.long_pairs:,} pairs have over {LONGEST:,} tokens on a side, and were aligned in "
        "equal parts. Split them into sentences for better links.": corpus.long_pairs,
        "The rarest pairs of words were dropped to stay within the memory limit.": evidence.pruned,
        "A side has few spaces, so links count the model's tokens, not words.": unspaced,
    }
    return [note for note, applies in notes.items() if applies]
