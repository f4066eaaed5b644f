"""From rows to word classes: more than were asked for at first, which are then merged.

Moving one word at a time cannot split a class that holds two kinds of word. With classes to spare
few such classes form, and merging the closest ones loses little.
"""

import numpy as np

from gramline.core.memory import check_fits
from gramline.core.progress import Progress, quantity
from gramline.models.common.pairing import next_merges
from gramline.models.common.trace import Trace
from gramline.models.contract import State, Uses
from gramline.models.counting import CountRun, merged
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.text.sentences import BOS, EOS
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.vocabulary import Vocabulary
from gramline.models.word_classes.estimation import estimate
from gramline.models.word_classes.exchange import BYTES_PER_PAIR, Partition
from gramline.models.word_classes.graph import Graph
from gramline.models.word_classes.params import WordClassesParams

_LEAST_SPARE, _MOST_SPARE = 8, 200  # Between these, there are as many spare classes as wanted.
_FIRST_PASSES = 4
_WORDS_PER_CLASS = 30  # Between merges only the common words move, since they shape the classes.
_TOLERANCE = 1e-4  # In bits of mutual information.


def train(data: Dataset, params: WordClassesParams, uses: Uses) -> State:
    tokenizer = Tokenizer.fit(params, uses, data.column("text"))
    return fit_counts(merged(data.counts(tokenizer, 2)), params, tokenizer.state)


def fit_counts(bigrams: CountRun, params: WordClassesParams, state: State) -> State:
    """Adds the model to its tokeniser's `state`."""
    if not bigrams.occurrences.any():
        raise no_usable_rows()
    trace, graph = Trace("Finding classes"), Graph.of(bigrams)
    partition = _cluster(graph, params.classes, params.iterations, trace)
    model = estimate(partition.classes, graph.occurrences, partition.pairs)
    largest_first = np.argsort(-partition.tallies.sizes[:-1], kind="stable")
    state.trace = trace.iterations
    state.arrays |= Vocabulary.of(bigrams.words).to_arrays() | {"occurrences": graph.occurrences}
    state.arrays |= model.renumbered(largest_first)._asdict()
    if partition.size < params.classes:
        state.notes.append(
            f"The text has only {quantity(partition.size, 'word')}, so each is a class."
        )
    if not trace.converged:
        state.notes.append(
            f"Words were still moving after {quantity(params.iterations, 'iteration')}."
        )
    return state


def _cluster(graph: Graph, wanted: int, passes: int, trace: Trace) -> Partition:
    """At most `wanted` classes, none of them empty. `<unk>` is left out unless it was seen."""
    counts = graph.occurrences.copy()
    counts[[BOS, EOS]] = 0
    words = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    spare = min(max(wanted, _LEAST_SPARE), _MOST_SPARE)
    size = min(wanted + spare, len(words))
    check_fits(BYTES_PER_PAIR * size**2, f"{wanted:,} classes", "lower classes")
    # The commonest words start alone, and all the others together.
    classes = np.full(len(counts), size, np.int32)
    classes[words] = np.minimum(np.arange(len(words)), size - 1)
    partition, progress = Partition(graph, classes, size), Progress("Finding classes")
    for number in range(_FIRST_PASSES):
        partition.exchange(words)
        progress.update(f"pass {number + 1} with {size:,} classes")
    while size > wanted:
        kept, absorbed = next_merges(partition.merging_costs(), wanted)
        merged_into = np.arange(size + 1)
        merged_into[absorbed] = kept
        classes = np.unique(merged_into, return_inverse=True)[1].astype(np.int32)[partition.classes]
        size -= len(absorbed)
        del partition  # Its tables are large.
        partition = Partition(graph, classes, size)
        partition.exchange(words[: _WORDS_PER_CLASS * wanted])
        progress.update(f"merged down to {size:,} classes")
    for _ in trace.iterate("exchange", passes, _TOLERANCE):
        partition.exchange(words)
        trace.record(partition.information())
    return partition
