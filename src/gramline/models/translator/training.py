"""A translator's training, from rows to saved state."""

import numpy as np
import pyarrow as pa

from gramline.core.arrays import BoolArray, Int64Array, frozen
from gramline.core.memory import release_freed
from gramline.kernels.hashing import hash_pieces
from gramline.models.common.parallel_text import SIDES, Text
from gramline.models.common.trace import Trace
from gramline.models.contract import State
from gramline.models.dataset import Dataset
from gramline.models.ngram.model import Ngram
from gramline.models.text.sentences import UNK
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.vocabulary import Vocabulary
from gramline.models.translator.bitext import Bitext, TrainingTexts, align, read_side, read_texts
from gramline.models.translator.decoder import Decoder
from gramline.models.translator.features import parse_weights
from gramline.models.translator.forms import Forms
from gramline.models.translator.language import train_models
from gramline.models.translator.params import TranslatorParams
from gramline.models.translator.phrases import build_table
from gramline.models.translator.quotes import usual_marks
from gramline.models.translator.search import LONGEST_SENTENCE
from gramline.models.translator.surface import Surface
from gramline.models.translator.tuning import tune

LEAST_TUNING_PAIRS, MOST_TUNING_PAIRS = 100, 2000
_SET_ASIDE_PAIRS, _SET_ASIDE_SHARE = 1000, 0.1
_MOST_UNKNOWN_SHARE = 0.2  # Past this, the model used as lm is probably the wrong one.


def fit(
    data: Dataset, params: TranslatorParams, tokenizer: Tokenizer, extra_lm: Ngram | None
) -> State:
    weights = parse_weights(params.weights, None, extra_lm is not None)
    surface, state, trace = Surface(tokenizer), tokenizer.state, Trace("Translator")
    texts = read_texts(data, surface)
    source, target = texts.source, texts.target
    vocabularies = [Vocabulary.of(side.words) for side in (source, target)]
    release_freed()
    bitext = align(source, target, data)

    def build(rows: Bitext) -> Decoder:
        release_freed()
        table = build_table(rows, params.phrase_length, params.phrase_options, surface.is_raw)
        models, streams = train_models(rows, params.order, extra_lm)
        ids = {"source_ids": rows.source.ids, "target_ids": rows.target.ids, "streams": streams}
        return Decoder(table | ids, models, params)

    held_out, set_aside = [], None
    if params.weights == "tuned":
        if data.dev and data.dev.columns:
            dev = data.dev.sample(MOST_TUNING_PAIRS, params.seed)
            held_out = _in_known_words(dev, texts, vocabularies, surface)
        else:
            set_aside, chosen = _choose_held_out(source, params.seed)
            held_out = [source.take(chosen), target.take(chosen)]
        if not (held_out := _usable(held_out)):
            state.notes.append(
                f"With under {LEAST_TUNING_PAIRS} pairs to tune on, the weights are the defaults."
            )
    if held_out and set_aside is not None:  # Tuning needs a decoder that lacks those pairs.
        weights = tune(build(bitext.filter(~set_aside)), held_out, weights, trace)
    decoder = build(bitext)
    if held_out and set_aside is None:
        weights = tune(decoder, held_out, weights, trace)
    state.arrays |= decoder.arrays | {"weights": weights, "usual_forms": texts.usual_forms[0]}
    if surface.is_raw:
        state.arrays["linked_words"] = bitext.linked_words()
        state.meta["quotes"] = usual_marks(target)
        state.meta["joins_abbreviations"] = True
    for side, vocabulary in zip(SIDES, vocabularies, strict=True):
        state.arrays |= vocabulary.to_arrays(f"{side}_words")
    state.parts |= decoder.models
    state.meta["capitalizes"], state.trace = texts.capitalizes, trace.iterations
    share = np.mean(decoder.arrays["streams"][:-1, -1] == UNK) if extra_lm is not None else 0
    if share > _MOST_UNKNOWN_SHARE:
        state.notes.append(
            f"The model used as lm does not know {share:.0%} of the target's tokens. "
            "Is it of the same language, with the same tokeniser and case?"
        )
    return state


def _in_known_words(
    dev: pa.RecordBatch, texts: TrainingTexts, vocabularies: list[Vocabulary], surface: Surface
) -> list[Text]:
    """Both sides of some other pairs, with the ids that their words have in the training texts."""
    sides = []
    for number, trained in enumerate((texts.source, texts.target)):
        text = read_side(surface, dev.column(SIDES[number]), SIDES[number]).text
        forms = Forms(vocabularies[number], trained.ids, texts.usual_forms[number])
        sides.append(Text(trained.words, forms.ids(text, surface.is_raw), text.offsets))
    return sides


def _usable(pairs: list[Text]) -> list[Text]:
    """The pairs that can be tuned on, or nothing if they are too few."""
    source, target = (np.diff(side.offsets) for side in pairs)
    usable = np.flatnonzero((source > 0) & (source <= LONGEST_SENTENCE) & (target > 0))
    return [side.take(usable) for side in pairs] if len(usable) >= LEAST_TUNING_PAIRS else []


def _choose_held_out(source: Text, seed: int) -> tuple[BoolArray, Int64Array]:
    """Draws some distinct sources. Gives all the rows that have them, and one row for each."""
    hashes = np.full(len(source.offsets) - 1, seed, np.uint64)
    hash_pieces(frozen(source.ids.view(np.uint8)), source.offsets * 4, hashes)
    distinct, firsts = np.unique(hashes, return_index=True)
    count = min(_SET_ASIDE_PAIRS, int(_SET_ASIDE_SHARE * len(distinct)))
    return hashes < distinct[count], np.sort(firsts[:count])
