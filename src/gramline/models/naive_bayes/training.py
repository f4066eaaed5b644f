"""Training: one pass over the text, tuning on held-out rows, and a fit to all rows."""

import numpy as np
import pyarrow.compute as pc

from gramline.core.limits import limited, limits
from gramline.core.memory import release_freed, spare_memory
from gramline.models.contract import State, Uses
from gramline.models.dataset import Dataset
from gramline.models.naive_bayes.corpus import Corpus, HeldOut
from gramline.models.naive_bayes.features import WEIGHTINGS, ngrams
from gramline.models.naive_bayes.folds import Folds
from gramline.models.naive_bayes.params import NaiveBayesParams
from gramline.models.naive_bayes.table import Margins, estimate
from gramline.models.naive_bayes.tuning import FEWEST_ROWS, Choice, needs_tuning, tune
from gramline.models.text.bags import bags_of
from gramline.models.text.tokenizer import Tokenizer

_BYTES_PER_THREAD = 48 << 20  # For a batch's n-grams, or a fold's cells.


def fit(data: Dataset, params: NaiveBayesParams, uses: Uses) -> State:
    with limited(threads=min(limits().threads, max(spare_memory() // _BYTES_PER_THREAD, 1))):
        return _fit(data, params, uses)


def _fit(data: Dataset, params: NaiveBayesParams, uses: Uses) -> State:
    tokenizer = Tokenizer.fit(params, uses, data.column("text"))
    state, corpus = tokenizer.state, Corpus(data, tokenizer, params)
    log_prior = np.log(corpus.sizes / corpus.sizes.sum())
    tunes = needs_tuning(params)
    dev = _dev_rows(data.dev, corpus, tokenizer, params) if tunes and data.dev else None
    if tunes and data.dev and dev is None:
        state.notes.append(
            f"Fewer than {FEWEST_ROWS} dev rows have a known label and a known word, "
            "so training rows were held out instead."
        )
    folds = corpus.sample.folds(corpus.rows_to_hold_out) if tunes and not dev else Folds.none()
    sums, held = corpus.add_up(folds)
    release_freed()
    finalists, rows = tune(sums, dev or held, corpus.idf, log_prior, params)
    choice = finalists[0] if finalists else Choice.untuned(params)
    if tunes:
        state.notes.append(_describe(choice, rows))

    release_freed()
    cells, size = sums.cells(), len(corpus.vocabulary)
    weights = cells.sums[WEIGHTINGS.index(choice.weighting)]
    margins = Margins(np.bincount(cells.labels, weights, len(log_prior)), size)
    table = estimate(cells, weights, margins, size, choice.form, np.array(choice.smoothing))
    state.arrays |= corpus.vocabulary.to_arrays() | table._asdict()
    state.arrays |= {"idf": corpus.idf, "log_prior": log_prior}
    state.meta = {
        "labels": corpus.labels.to_pylist(),
        "form": choice.form,
        "weighting": choice.weighting,
        "smoothing": choice.smoothing,
        "calibration": choice.calibration._asdict(),
        "finalists": [finalist.as_row() for finalist in finalists],
    }
    return state


def _dev_rows(
    dev: Dataset, corpus: Corpus, tokenizer: Tokenizer, params: NaiveBayesParams
) -> HeldOut | None:
    known = dev.filtered(lambda batch: pc.is_in(batch.column("label"), value_set=corpus.labels))
    if not any(len(batch) for batch in known):
        return None
    rows = known.sample(2 * corpus.rows_to_hold_out, params.seed)
    bags = bags_of(ngrams(rows.column("text"), tokenizer, params.longest), corpus.vocabulary)
    if np.count_nonzero(np.diff(bags.offsets)) < FEWEST_ROWS:
        return None
    labels = pc.index_in(rows.column("label"), value_set=corpus.labels).to_numpy()
    return HeldOut(bags, labels, np.zeros(len(labels), np.int64))


def _describe(choice: Choice, rows: int) -> str:
    model = f"{choice.form} form on {choice.weighting}, with smoothing {choice.smoothing:g}"
    if choice.accuracy is None:
        return (
            f"Too few rows to tune on ({rows}, where {FEWEST_ROWS} are needed). "
            f"This is the {model}, and its probabilities are not calibrated."
        )
    return f"The {model}, labelled {choice.accuracy:.1%} of {rows:,} held-out rows right."
