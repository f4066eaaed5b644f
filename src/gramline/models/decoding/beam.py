"""One utterance's hypotheses, as the rows of two tables, and the trail behind them."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Float64Array, Int32Array, Int64Array
from gramline.kernels import kernel

# The columns of a hypothesis's `ids`.
TEXT = 0  # A hash of its text.
LABEL = 1  # Its last label.
LAST_FRAME = 2  # The last frame that went to that label.
STEP = 3  # Its last step in the trail.
WORD_STEP = 4  # The step before its open word.
NODE = 5  # The open word's node in the lexicon: ROOT if there is none, and NONE if it is unknown.
BYTE = 6  # The open word's last byte.
STATE = 7  # The language model's state before the open word.
CONTEXT = 8  # Equal for states that score words alike.
CLOSED_STATE, CLOSED_CONTEXT = 9, 10  # The same two after the open word, once it has been scored.
IS_NEW = 11  # Whether its last label is of this frame, and not yet in the trail.
ID_COLUMNS = 12

# The columns of its `numbers`. The first two include exp(BONUS), and are relative to the beam's.
P_BLANK, P_LABEL = 0, 1  # The probability of alignments that end with a blank, and with its label.
BONUS = 2  # All of its score that is not acoustic.
ESTIMATE = 3  # The part of that which stands in for the open word.
SPELLING = 4  # The log10 probability of the open word's bytes, as an unknown word.
CLOSED = 5  # The model's log10 probability for the open word, or NaN until it is needed.
NUMBER_COLUMNS = 6

# The columns of the trail, which has a step for each label of each hypothesis.
PREVIOUS, STEP_LABEL, FIRST_FRAME, PREVIOUS_LAST_FRAME = range(4)

# The entries of a beam's `counts`.
HYPOTHESES, STEPS, FRAMES = range(3)


class Beam(NamedTuple):
    ids: Int64Array  # A row for each hypothesis, best first, and then spare rows.
    numbers: Float64Array
    trail: Int32Array
    counts: Int64Array  # Of hypotheses, of steps in the trail, and of frames done.
    log_scale: Float64Array  # One number, which makes the probabilities absolute.
    cutoff: Float64Array  # One number: the share of the best that it lately took to get in.


@kernel
def follow(
    trail: Int32Array, ends: Int64Array, starts: Int64Array
) -> tuple[Int64Array, Int64Array]:
    """The steps after each of `starts` up to its end, and how many each has."""
    counts, total = np.zeros(ends.size, np.int64), 0
    for i in range(ends.size):
        step = ends[i]
        while step != starts[i]:
            step = np.int64(trail[step, PREVIOUS])
            counts[i] += 1
            total += 1
    steps = np.empty(total, np.int64)
    for i in range(ends.size - 1, -1, -1):
        step = ends[i]
        while step != starts[i]:
            total -= 1
            steps[total], step = step, np.int64(trail[step, PREVIOUS])
    return steps, counts
