"""Finished hypotheses as columns: the transcript, its words' times, and the runners-up."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import BoolArray, lists_from, offsets_of, owners_of
from gramline.models.common.row_cache import previous_alike
from gramline.models.common.row_hashes import row_hashes
from gramline.models.decoding.beam import FIRST_FRAME, PREVIOUS_LAST_FRAME, STEP_LABEL
from gramline.models.decoding.labels import Labels
from gramline.models.decoding.options import DecodeOptions
from gramline.models.decoding.searcher import Hypotheses


def transcript_columns(
    found: Hypotheses, labels: Labels, options: DecodeOptions, is_null: BoolArray
) -> dict[str, pa.Array]:
    steps, step_labels = found.steps, found.steps[:, STEP_LABEL]
    # Each hypothesis ends with a space, so no word runs on into the next hypothesis.
    is_spaced = labels.space_before[step_labels] | np.roll(labels.space_after[step_labels], 1)
    written = np.flatnonzero(pc.binary_length(labels.texts).to_numpy()[step_labels])
    word_starts = np.append(np.flatnonzero(is_spaced[written]), len(written))
    words = pc.binary_join(lists_from(labels.texts.take(step_labels[written]), word_starts), "")
    first_steps, last_steps = written[word_starts[:-1]], written[word_starts[1:] - 1]
    word_offsets = np.searchsorted(first_steps, found.offsets)
    texts = pc.binary_join(lists_from(words, word_offsets), " ")

    best = pa.array(found.rows[:-1], mask=is_null)
    columns = {"transcript": texts.take(best)}
    if options.word_times:
        frames = steps[first_steps, FIRST_FRAME], steps[last_steps + 1, PREVIOUS_LAST_FRAME] + 1
        times = [np.round(frame * options.frame_seconds, 9) for frame in frames]
        timed = pa.StructArray.from_arrays([words, *times], ["word", "start", "end"])
        columns["words"] = lists_from(timed, word_offsets).take(best)
    if options.nbest:
        # A text that has no spaces can be reached again, cut into other words.
        keys = row_hashes([pa.array(owners_of(found.rows)).cast(pa.string()), texts], len(texts))
        is_first = previous_alike(keys) < 0
        fields = {"transcript": texts, "score": found.scores, "acoustic": found.acoustic_scores}
        listed = pa.StructArray.from_arrays(fields.values(), fields).filter(is_first)
        lists = lists_from(listed, offsets_of(is_first)[found.rows])
        columns["nbest"] = lists.take(pa.array(np.arange(len(lists)), mask=is_null))
    return columns
