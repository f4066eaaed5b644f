"""A mixture's saved state: the united vocabulary, the patterns' counts and the weightings."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow.compute as pc

from gramline.core.arrays import Arrays, Float64Array, offsets_of
from gramline.core.errors import InputError
from gramline.core.memory import check_fits
from gramline.core.threads import parallel_map
from gramline.models.common.language.model import LanguageModel
from gramline.models.common.row_cache import Questions, are_predicted
from gramline.models.common.trace import Trace
from gramline.models.contract import Params, State
from gramline.models.counting import merged
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.mixture import learning, patterns
from gramline.models.mixture.held_out import has_text
from gramline.models.mixture.params import MixtureParams
from gramline.models.mixture.weighting import Evidence
from gramline.models.ngram.model import Ngram, NgramParams
from gramline.models.text.sentences import united
from gramline.models.text.tokenizer import TextParams
from gramline.models.text.vocabulary import Vocabulary
from gramline.models.word_classes.model import WordClasses
from gramline.models.word_classes.params import WordClassesParams

_MOST_WEIGHTING_BYTES = 1 << 20  # Of held-out text, for the weights that depend on the context.
_CLASS_ITERATIONS = 5

Components = dict[str, LanguageModel[Any]]
Example = tuple[Evidence, Float64Array]  # Some places, and each distribution's probability there.


def ngram_of(data: Dataset, params: MixtureParams) -> Ngram:
    return Ngram.train(data, NgramParams(**params.text_settings()), {})


def count_patterns(data: Dataset, model: LanguageModel[Any]) -> Arrays:
    if not has_text(data):
        raise no_usable_rows("Patterns are counted in the input.")
    bigrams = merged(data.counts(model.tokenizer, 2))
    tokens, words = int(bigrams.occurrences.sum()), model.vocabulary.words
    remedy = "count patterns in less text, and mix in an ngram model of all of it"
    check_fits(patterns.BYTES_PER_TOKEN * tokens, f"The patterns of {tokens:,} words", remedy)
    if len(words) > patterns.MOST_WORDS:
        raise InputError(
            f"Patterns allow {patterns.MOST_WORDS:,} distinct words, and the models have "
            f"{len(words):,}. Train them with max_words."
        )
    # The largest number of classes takes longest, so it starts first.
    sizes = dict(reversed(patterns.CLASS_COUNTS.items()))
    settings = [WordClassesParams(classes=n, iterations=_CLASS_ITERATIONS) for n in sizes.values()]
    found = parallel_map(lambda params: WordClasses.from_counts(bigrams, params), settings)
    classes = {letter: some.classes_of(words) for letter, some in zip(sizes, found, strict=True)}
    texts = list(parallel_map(model.encode, data.column("text")))
    lines = offsets_of(np.concatenate([np.diff(text.lines) for text in texts]))
    return patterns.count(
        np.concatenate([text.ids for text in texts]), lines, classes, model.ends_sentences
    )


def examples(
    data: Dataset,
    model: LanguageModel[Any],
    predict: Callable[[Questions], Example],
    as_one_row_too: bool = False,
) -> Iterator[Example]:
    """What `predict` says of each word of the held-out text, or of an even sample of its rows.

    Rows of one line cannot show how far to trust a long row. So with `as_one_row_too`, they are
    also read as the lines of one row.
    """
    rows = data.dev if data.dev and has_text(data.dev) else data
    if not has_text(rows):
        raise no_usable_rows("A cache needs held-out text to fit its weights on.")
    sizes = np.concatenate([pc.binary_length(texts).fill_null(0) for texts in rows.column("text")])
    count = max(len(sizes) * _MOST_WEIGHTING_BYTES // int(sizes.sum()), 1)
    texts = rows.sample(count, model.params.seed)["text"]
    texts = pc.utf8_slice_codeunits(texts, 0, _MOST_WEIGHTING_BYTES)
    ids, lines, _, _ = sentences = model.encode(texts)
    if not len(ids):
        raise no_usable_rows("The held-out text has no words.")
    readings = [np.unique(sentences.row_offsets)]
    if as_one_row_too and len(readings[0]) == len(lines):
        readings.append(lines[[0, -1]])
    for row_offsets in readings:
        evidence, probs = predict(Questions.of(ids, lines, row_offsets))
        predicted = are_predicted(ids, model.ends_sentences)
        yield evidence.take(predicted), probs.T[predicted]


def fit_weighting(examples: Iterator[Example], model: LanguageModel[Any], name: str) -> Arrays:
    """The arrays of the weighting that is saved as `name`."""
    evidence, probs = zip(*examples, strict=True)
    joined = Evidence(*map(np.concatenate, zip(*evidence, strict=True)))
    trace = Trace("Fitting weights")
    size, seed = len(model.vocabulary), model.params.seed
    fitted = learning.fit(joined, np.concatenate(probs), size, seed, trace, name)
    model.state.trace += trace.iterations
    return fitted.to_arrays(name)


def unweighted(params: MixtureParams, components: Components) -> tuple[MixtureParams, State]:
    """All of a mixture but its weights."""
    if len(components) < 2 and not (params.cache or params.patterns):
        raise InputError(
            "A mixture needs two models or more: --use news=MODEL --use web=MODEL. One is enough "
            "with --cache or --patterns."
        )
    for name, model in components.items():
        if isinstance(model.params, MixtureParams) and model.params.cache:
            raise InputError(
                f'The model "{name}" has a cache. Train it without, and add --cache to this one.'
            )
    params = _with_tokenizer(params, components)
    words, mixture_ids = united([model.vocabulary.words for model in components.values()])
    arrays = Vocabulary.of(words).to_arrays()
    arrays |= {f"ids_{i}": ids for i, ids in enumerate(mixture_ids)}
    return params, State(arrays, parts=dict(components))


def _with_tokenizer(params: MixtureParams, components: Components) -> MixtureParams:
    """The parameters with the tokeniser's taken from the components, which must agree on them."""
    (first, model), *others = components.items()
    for name, other in others:
        if other.tokenizer.fingerprint != model.tokenizer.fingerprint:
            raise InputError(
                f'"{first}" and "{name}" tokenise or normalise text differently, so their words '
                "cannot be mixed. Train them alike. An ARPA file counts as whitespace, unless it "
                "is first saved with `train ngram --use source=FILE --tokenizer ...`."
            )
    shared = {}
    for name, setting in TextParams.describe().items():
        if name not in Params.describe() and not setting.is_file:
            shared[name] = getattr(model.params, name)
            if getattr(params, name) not in (setting.default, shared[name]):
                raise InputError(f"A mixture takes {name} from its models, so set it for them.")
    return msgspec.structs.replace(params, **shared)
