"""The sort of slip that would turn each candidate into the typed word."""

import numpy as np

from gramline.core.arrays import ByteArray, Int32Array
from gramline.kernels import kernel
from gramline.models.corrector.candidates import NO_WORD, Candidates, Index
from gramline.models.corrector.channel import shared_ends
from gramline.models.corrector.letters import EncodedWords

SEVERAL_EDITS, MISSING_LETTER, EXTRA_LETTER, WRONG_LETTER, SWAP, SPACE_EDIT = range(6)
AT_START = 8  # Added to one of those sorts of edit if the first letter differs.


def edits_of(index: Index, typed: EncodedWords, candidates: Candidates) -> ByteArray:
    """For each candidate, the sort of edit that makes the typed word of it."""
    edits = np.zeros(candidates.words.shape, np.uint8)
    _classify(index, typed, candidates.words, edits)
    return edits


@kernel
def _classify(index: Index, typed: EncodedWords, words: Int32Array, edits: ByteArray) -> None:
    for t in range(len(words)):
        word = typed.codes[typed.offsets[t] : typed.offsets[t + 1]]
        for rank in range(words.shape[1]):
            entry = words[t, rank]
            if entry == NO_WORD:
                break
            meant = index.codes[index.offsets[entry] : index.offsets[entry + 1]]
            head, tail = shared_ends(word, meant)
            written, intended = word.size - head - tail, meant.size - head - tail
            if written + intended == 1:
                edits[t, rank] = EXTRA_LETTER if written else MISSING_LETTER
            elif written == intended == 1:
                edits[t, rank] = WRONG_LETTER
            elif written == intended == 2 and word[head] == meant[head + 1]:
                edits[t, rank] = SWAP if word[head + 1] == meant[head] else SEVERAL_EDITS
            edits[t, rank] += AT_START * (head == 1)  # Only the edge before it is shared.
