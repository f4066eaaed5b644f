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
from gramline.models.dataset import Dataset, no_usable_rows

TRAINING_LINES = 200_000
_LONGEST_TRAINING_LINE = 1000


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

    lines = (pc.split_pattern(batch, "\n").flatten() for batch in texts)
    batches = (pa.record_batch({"text": column}) for column in lines)
    sample = Dataset(lambda: batches, {}).sample(TRAINING_LINES, seed).column("text")
    sample = pc.utf8_slice_codeunits(pc.utf8_trim_whitespace(sample), 0, _LONGEST_TRAINING_LINE)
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


def processor(model: Any) -> Any:
    import sentencepiece

    return sentencepiece.SentencePieceProcessor(model_proto=model.tobytes())


def spaced(processor: Any, texts: pa.Array) -> pa.Array:
    """Each text with spaces between its pieces, and its line breaks kept."""
    lines = pc.split_pattern(pc.replace_substring(texts.fill_null(""), "\r\n", "\n"), "\n")
    encoded = processor.encode(lines.flatten().to_pylist(), out_type=str, num_threads=1)
    joined = pc.binary_join(pa.array(encoded, pa.list_(pa.string())), " ")
    return pc.binary_join(lists_from(joined, lines.offsets.to_numpy()), "\n")
