"""Finding the classes: more than were asked for at first, and then merged.

Moving one word at a time cannot split a class that holds two kinds of word. With classes to spare
few such classes form, and merging the closest ones loses little.
"""

import numpy as np

from gramline.core.errors import InputError
from gramline.core.limits import limits
from gramline.core.progress import Progress
from gramline.models.common.pairing import next_merges
from gramline.models.common.trace import Trace
from gramline.models.text.sentences import BOS, EOS
from gramline.models.word_classes.exchange import BYTES_A_PAIR, Partition
from gramline.models.word_classes.graph import Graph

_MOST_SPARE = 200
_FIRST_PASSES = 4
_WORDS_A_CLASS = 30  # Between merges only the common words move, since they shape the classes.
_SETTLED = 1e-4  # Bits.


def cluster(graph: Graph, wanted: int, passes: int, trace: Trace) -> Partition:
    """At most `wanted` classes, none of them empty. `<unk>` is left out unless it was seen."""
    counts = graph.occurrences.copy()
    counts[[BOS, EOS]] = 0
    words = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    size = min(wanted + min(max(wanted, 8), _MOST_SPARE), len(words))
    if (needed := BYTES_A_PAIR * size**2) > limits().memory:
        raise InputError(
            f"{wanted:,} classes need {needed >> 20:,}MB, but memory is "
            f"{limits().memory >> 20:,}MB. Raise memory, or lower classes."
        )
    # The commonest words start alone, and all the others together.
    classes = np.full(len(counts), size, np.int32)
    classes[words] = np.minimum(np.arange(len(words)), size - 1)
    partition, progress = Partition(graph, classes, size), Progress("Finding classes")
    for number in range(_FIRST_PASSES):
        partition.exchange(words)
        progress.update(f"pass {number + 1} with {size:,} classes")
    while size > wanted:
        kept, gone = next_merges(partition.merging_costs(), wanted)
        into = np.arange(size + 1)
        into[gone] = kept
        classes = np.unique(into, return_inverse=True)[1].astype(np.int32)[partition.classes]
        size -= len(gone)
        del partition  # Its tables are large.
        partition = Partition(graph, classes, size)
        partition.exchange(words[: _WORDS_A_CLASS * wanted])
        progress.update(f"merged down to {size:,} classes")
    for _ in trace.iterate("exchange", passes, _SETTLED):
        partition.exchange(words)
        trace.record(partition.information())
    return partition
