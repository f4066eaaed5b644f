"""Subword pieces, through the sentencepiece library."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, lists_from
from gramline.core.errors import InputError
from gramline.core.memory import spare_memory
from gramline.models.dataset import Dataset, no_usable_rows

TRAINING_LINES = 200_000
_LONGEST_TRAINING_LINE = 1000
_USUAL_LINE_BYTES = 100
_MEMORY_PER_BYTE = 40  # What the library takes to train on a byte of text.


def read(path: str) -> Array:
    try:
        model = np.frombuffer(Path(path).read_bytes(), np.uint8)
        processor(model).encode("a")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except RuntimeError:
        raise InputError(f"{path} is not a sentencepiece model.") from None
    return model


def train(texts: Iterable[pa.Array], pieces: int, seed: int) -> Array:
    """A model that loses nothing: it normalises no text, and spells rare characters as bytes."""
    import sentencepiece

    batches = map(_training_lines, texts)
    most_bytes = spare_memory() // _MEMORY_PER_BYTE
    most_lines = min(TRAINING_LINES, most_bytes // _USUAL_LINE_BYTES)
    sample = Dataset(lambda: batches, {}).sample(most_lines, seed).column("text")
    if sample.nbytes > most_bytes:
        fitting_lines = len(sample) * most_bytes // sample.nbytes
        sample = Dataset.of(text=sample).sample(fitting_lines, seed).column("text")
    if not pc.sum(pc.binary_length(sample)).as_py():
        raise no_usable_rows()
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sample.to_pylist()),
            model_writer=model,
            vocab_size=pieces,
            hard_vocab_limit=False,
            byte_fallback=True,
            normalization_rule_name="identity",
            num_threads=4,  # The pieces depend on it, so it does not follow the limit.
            minloglevel=2,
        )
    except RuntimeError as error:
        cause = str(error).rpartition("] ")[2]
        raise InputError(f"sentencepiece cannot make {pieces} pieces: {cause}") from None
    return np.frombuffer(model.getvalue(), np.uint8)


def _training_lines(texts: pa.Array) -> pa.RecordBatch:
    lines = pc.utf8_trim_whitespace(pc.split_pattern(texts, "\n").flatten())
    return pa.record_batch({"text": pc.utf8_slice_codeunits(lines, 0, _LONGEST_TRAINING_LINE)})


def processor(model: Any) -> Any:
    import sentencepiece

    return sentencepiece.SentencePieceProcessor(model_proto=model.tobytes())


def spaced(processor: Any, texts: pa.Array) -> pa.Array:
    """Each text with spaces between its pieces, and its line breaks kept."""
    lines = pc.split_pattern(pc.replace_substring(texts.fill_null(""), "\r\n", "\n"), "\n")
    encoded = processor.encode(lines.flatten().to_pylist(), out_type=str, num_threads=1)
    joined = pc.binary_join(pa.array(encoded, pa.list_(pa.string())), " ")
    return pc.binary_join(lists_from(joined, lines.offsets.to_numpy()), "\n")
