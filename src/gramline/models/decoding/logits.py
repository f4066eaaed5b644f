"""A speech model's output, checked and turned into log probabilities."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, BoolArray, Float32Array, Int64Array, frozen, offsets_of
from gramline.core.errors import InputError
from gramline.core.progress import quantity
from gramline.models.decoding.labels import Labels

_MOST_UNNAMED = 2  # Last columns with no label: a blank, or the <s> and </s> of added_tokens.json.
_GREATEST_SUM = 1.1  # Of a frame of probabilities, which may have been rounded.


class RowError(InputError):
    """A fault in one row of a batch. The caller knows where the batch is from."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def as_matrix(frames: Any) -> Array:
    """One utterance from NumPy, PyTorch or lists."""
    if hasattr(frames, "detach"):
        frames = frames.detach().cpu().float()
    try:
        matrix = np.asarray(frames, np.float32)
    except (ValueError, TypeError) as error:
        raise InputError(f"The logits must be numbers, as frames by labels. {error}") from None
    if matrix.ndim == 3 and len(matrix) == 1:
        matrix = matrix[0]
    if matrix.ndim != 2 and matrix.size:
        raise InputError(f"The logits have the shape {matrix.shape}, but must be frames by labels.")
    return matrix if matrix.size else matrix.reshape(0, 0)


def as_column(matrices: list[Array]) -> pa.Array:
    """A list of frames for each utterance."""
    widths = np.concatenate([np.full(len(matrix), matrix.shape[1]) for matrix in matrices])
    values = np.concatenate([matrix.ravel() for matrix in matrices])
    frames = pa.LargeListArray.from_arrays(offsets_of(widths), values)
    return pa.LargeListArray.from_arrays(offsets_of(np.array(list(map(len, matrices)))), frames)


def utterances(column: pa.Array, labels: Labels) -> list[Float32Array]:
    """The log probabilities of each row. A null row has no frames."""
    values, lengths = _flattened(column, len(labels))
    rows = offsets_of(lengths)
    frames = _log_probs(values, rows, labels) if len(values) else np.zeros((0, 0), np.float32)
    return np.split(frozen(np.ascontiguousarray(frames)), rows[1:-1])[: len(column)]


def _flattened(column: pa.Array, labels: int) -> tuple[Array, Int64Array]:
    """All frames as one matrix, and how many each row has."""
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    sizes = []
    rows = len(column)
    while hasattr(column.type, "value_field"):
        sizes.append(pc.list_value_length(column).fill_null(0).to_numpy())
        column = column.flatten()
    if (pa.types.is_null(column.type) and not len(column)) or (
        not sizes and column.null_count == rows
    ):
        return np.zeros((0, 0)), np.zeros(rows, np.int64)
    if len(sizes) == 3 and sizes[0].max(initial=0) <= 1:  # Each row is a batch of one.
        sizes = [np.diff(offsets_of(sizes[1])[offsets_of(sizes[0])]), sizes[2]]
    is_numeric = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
    if len(sizes) not in (1, 2) or not is_numeric:
        raise InputError(
            f"logits must be a list of frames, each a list of numbers, but the column has "
            f"{'lists of ' * len(sizes)}{column.type}. Keep them in Parquet, Arrow or JSON."
        )
    values = column.to_numpy(zero_copy_only=False).astype(np.float32, copy=False)
    if len(sizes) == 1:  # The frames follow each other in one flat list.
        if (wrong := sizes[0] % labels).any():
            row = int(wrong.argmax())
            raise RowError(row, f"{sizes[0][row]:,} numbers are not frames of {labels} labels.")
        return values.reshape(-1, labels), sizes[0] // labels
    lengths, widths = sizes
    if not len(widths):
        return np.zeros((0, 0)), lengths
    if (wrong := widths != widths[0]).any():
        raise RowError(
            _row_of(int(wrong.argmax()), offsets_of(lengths)),
            f"a frame has {quantity(widths[wrong][0], 'number')}, but the first has {widths[0]}. "
            "Each utterance must be frames by labels, and not labels by frames.",
        )
    return values.reshape(len(widths), widths[0]), lengths


def _log_probs(values: Array, rows: Int64Array, labels: Labels) -> Float32Array:
    """From logits, log probabilities or probabilities, with one column for each label."""
    width, named = values.shape[1], len(labels)
    if width > named + _MOST_UNNAMED or not labels.is_silent[width:named].all():
        raise InputError(
            f"a frame of the logits has {quantity(width, 'number')}, but there are {named} labels. "
            "Give the labels of the model that made them, and each utterance as frames by labels."
        )
    if width <= named and not labels.is_silent[:width].any():
        raise InputError("no label is a blank, such as <pad> or <blank>. Name it with --blank.")
    tops = values.max(axis=1, keepdims=True)
    if (wrong := ~np.isfinite(tops)).any():
        frame = int(wrong.argmax())
        row = _row_of(frame, rows)
        raise RowError(
            row,
            f"frame {frame - rows[row] + 1} of the logits has {tops[frame, 0]}. A missing or "
            "infinite number is often from running the speech model in half precision.",
        )
    padding = _padding_frames(values, tops[:, 0])
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        if (are_probs := _are_probabilities(values, rows)[:, None]).any():
            values, tops = (np.log(x, where=are_probs, out=x.copy()) for x in (values, tops))
        values = values - tops
        values[padding] = -np.inf
        values[padding, labels.is_silent.argmax()] = 0
        values -= np.log(np.einsum("fl->f", np.exp(values)))[:, None]
    if width > named:  # The column after the labels stands for all that have none.
        values[:, named] = np.logaddexp.reduce(values[:, named:], axis=1)
    return np.asarray(values[:, : named + 1])


def _padding_frames(values: Array, tops: Array) -> Int64Array:
    """The frames that have one number throughout, such as 0 or -100. No model gives those."""
    # Two columns rule out nearly all frames, so the others need not be read.
    frames = np.flatnonzero((values[:, 0] == tops) & (values[:, -1] == tops))
    return np.asarray(frames[values[frames].min(axis=1) == tops[frames]])


def _are_probabilities(values: Array, rows: Int64Array) -> BoolArray:
    """For each frame, whether its utterance has only numbers that can be probabilities."""
    sums = np.einsum("fl->f", values)
    could_be = (sums >= 0) & (sums <= _GREATEST_SUM)
    could_be[could_be] = values[could_be].min(axis=1) >= 0
    lengths = np.diff(rows)
    return np.repeat(np.diff(offsets_of(could_be)[rows]) == lengths, lengths)


def _row_of(frame: int, rows: Int64Array) -> int:
    return int(np.searchsorted(rows, frame, "right")) - 1
