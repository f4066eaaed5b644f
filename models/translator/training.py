"""A translator's training, from rows to saved state."""

import numpy as np

from gramline.core.arrays import BoolArray, Int64Array, frozen
from gramline.core.hashing import hash_pieces
from gramline.models.aligner.sentences import SIDES, Text
from gramline.models.contract import State
from gramline.models.dataset import Dataset
from gramline.models.ngram.model import Ngram
from gramline.models.text.sentences import UNK
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.vocabulary import Vocabulary
from gramline.models.trace import Trace
from gramline.models.translator.bitext import Bitext, align, read_texts
from gramline.models.translator.decoder import Decoder
from gramline.models.translator.features import parse_weights
from gramline.models.translator.language import train_models
from gramline.models.translator.phrases import build_table
from gramline.models.translator.search import LONGEST_SENTENCE
from gramline.models.translator.settings import TranslatorParams
from gramline.models.translator.surface import Surface
from gramline.models.translator.tuning import tune

LEAST_TUNING_PAIRS, MOST_TUNING_PAIRS = 100, 2000
_SET_ASIDE_PAIRS, _SET_ASIDE_SHARE = 1000, 0.1


def fit(
    data: Dataset, params: TranslatorParams, tokenizer: Tokenizer, extra: Ngram | None
) -> State:
    weights = parse_weights(params.weights, None, extra is not None)
    surface, state, trace = Surface(tokenizer), tokenizer.state, Trace("Translator")
    source, target, forms, capitalizes = read_texts(data, surface)
    vocabularies = [Vocabulary.of(side.words) for side in (source, target)]
    bitext = align(source, target, data)

    def build(rows: Bitext) -> Decoder:
        table, pruned = build_table(rows, params.phrase_length, params.phrase_options)
        models, streams = train_models(rows, params.order, extra)
        state.notes = ["The rarest phrases were dropped to stay within the memory limit."] * pruned
        texts = {"source_ids": rows.source.ids, "target_ids": rows.target.ids, "streams": streams}
        return Decoder(table | texts, models, params)

    decoder, pairs = None, 0
    if params.weights == "tuned":
        if data.dev and data.dev.columns:
            dev, aside = data.dev.sample(MOST_TUNING_PAIRS, params.seed), None
            read = [surface.read(dev.column(side), side == "target") for side in SIDES]
            held_out = [
                Text(known.words, surface.known_ids(own, vocabulary, usual), own.offsets)
                for own, known, vocabulary, usual in zip(
                    read, (source, target), vocabularies, forms, strict=True
                )
            ]
        else:
            aside, chosen = _set_aside(source, params.seed)
            held_out = [source.rows(chosen), target.rows(chosen)]
        lengths = [np.diff(side.offsets) for side in held_out]
        usable = np.flatnonzero(
            (lengths[0] > 0) & (lengths[0] <= LONGEST_SENTENCE) & (lengths[1] > 0)
        )
        pairs = len(usable)
        if pairs >= LEAST_TUNING_PAIRS:
            tuned = build(bitext if aside is None else bitext.rows(~aside))
            weights = tune(
                tuned, held_out[0].rows(usable), held_out[1].rows(usable), weights, trace
            )
            decoder = tuned if aside is None else None
    decoder = decoder or build(bitext)
    state.arrays |= decoder.arrays | {"weights": weights, "usual_forms": forms[0]}
    for side, vocabulary in zip(SIDES, vocabularies, strict=True):
        state.arrays |= vocabulary.to_arrays(f"{side}_words")
    state.parts |= decoder.models
    state.meta, state.trace = {"capitalizes": capitalizes}, trace.iterations
    if params.weights == "tuned" and pairs < LEAST_TUNING_PAIRS:
        state.notes.append(
            f"With under {LEAST_TUNING_PAIRS} pairs to tune on, the weights are the defaults."
        )
    if extra is not None and (share := np.mean(decoder.arrays["streams"][:-1, -1] == UNK)) > 0.2:
        state.notes.append(
            f"The model used as lm does not know {share:.0%} of the target's tokens. "
            "Is it of the same language, with the same tokeniser and case?"
        )
    return state


def _set_aside(source: Text, seed: int) -> tuple[BoolArray, Int64Array]:
    """The rows that have one of some sources, and one row for each of those sources."""
    hashes = np.full(len(source.offsets) - 1, seed, np.uint64)
    hash_pieces(frozen(source.ids.view(np.uint8)), source.offsets * 4, hashes)
    distinct, firsts = np.unique(hashes, return_index=True)
    count = min(_SET_ASIDE_PAIRS, int(_SET_ASIDE_SHARE * len(distinct)))
    return hashes < distinct[count], np.sort(firsts[:count])
