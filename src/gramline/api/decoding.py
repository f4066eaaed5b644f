"""Speech decoding: a CTC model's logits in, and transcripts out."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from gramline.api.language import language_model
from gramline.api.logits import RECORDING, REFERENCE, Piece, logits_of, pieces_of, read_logits
from gramline.api.models import ColumnNames, Model, PathLike, load, take_settings
from gramline.core.arrays import Arrays, BoolArray, Float32Array
from gramline.core.batches import source_of
from gramline.core.columns import renamed_clear_of
from gramline.core.errors import InputError, check_known
from gramline.core.limits import limited
from gramline.core.progress import say, track
from gramline.core.threads import parallel_map
from gramline.models.decoding.error_rates import CER, METRICS, WER, error_statistics
from gramline.models.decoding.label_files import LabelSource, read_labels
from gramline.models.decoding.labels import Labels
from gramline.models.decoding.logits import RowError, as_column, as_matrix, utterances
from gramline.models.decoding.options import DecodeOptions, widened_for_nbest
from gramline.models.decoding.prior import Prior
from gramline.models.decoding.searcher import Searcher
from gramline.models.decoding.transcripts import transcript_columns
from gramline.models.decoding.tuning import WEIGHTS, tuned
from gramline.models.metrics import Tally
from gramline.models.roles import (
    Columns,
    bind,
    parse_columns,
    resolve,
)
from gramline.models.text.tokenizer import TextParams
from gramline.storage.readers import ReadOptions
from gramline.storage.schemas import concatenate


def decode(
    model: Model | PathLike,
    data: Any,
    labels: LabelSource,
    *,
    dev: Any = None,
    columns: ColumnNames = None,
    group: str | None = None,
    threads: int | None = None,
    **settings: Any,
) -> pa.Table:
    """The input's rows, with a `transcript` of each one's `logits`.

    `data` is a table or files, or else matrices of frames by labels. With `dev`, the weights are
    first tuned on its rows. `settings` are the decoder's, and the options for reading files.
    """
    reading = take_settings(ReadOptions, settings).to_dict()
    with limited(threads):
        decoder = Decoder(model, labels, group=group, **settings)
        if dev is not None:
            decoder.tune(dev, columns, **reading)
        return decoder.decode(data, columns, **reading)


class Decoder:
    """A language model and a speech model's labels, made ready once for any number of calls.

    `labels` is a vocab.json or its folder, a list, or a mapping to numbers. `group` picks a member
    of a model trained with `by`. An ARPA or KenLM file takes tokeniser `settings` too.
    """

    def __init__(
        self,
        model: Model | PathLike,
        labels: LabelSource,
        *,
        group: str | None = None,
        **settings: Any,
    ) -> None:
        self._given = settings.keys() & DecodeOptions.describe()
        self.options = widened_for_nbest(take_settings(DecodeOptions, settings), self._given)
        for_model = () if isinstance(model, Model) else TextParams.describe()
        check_known("option", settings, [*DecodeOptions.describe(), *for_model])
        self._labels = Labels.of(read_labels(labels), self.options.blank)
        name = "The model" if isinstance(model, Model) else os.fspath(model)
        opened = model if isinstance(model, Model) else load(model, **settings)
        self._prior = Prior(
            language_model(opened, name, group), self._labels, self.options.hot_words
        )

    def decode(self, data: Any, columns: ColumnNames = None, **reading: Any) -> pa.Table:
        """The input's rows, with a `transcript` of each one's `logits`."""
        return concatenate(self.stream(data, columns, **reading))

    def stream(
        self, data: Any, columns: ColumnNames = None, **reading: Any
    ) -> Iterator[pa.RecordBatch]:
        """`decode` batch by batch. If rows have a reference `text`, it ends by saying the WER."""
        tally = Tally(METRICS)
        yield from self._decoded(data, parse_columns(columns), reading, tally)
        if tally.measured:
            rates = [
                f"{name.upper()} {value:.4f} (95% interval {low:.4f} to {high:.4f})"
                for name, value, low, high, _ in tally.estimates()
            ]
            say(", ".join(rates) + ".")

    def evaluate(self, data: Any, columns: ColumnNames = None, **reading: Any) -> pa.Table:
        """`wer` and `cer` against the rows' `text`, in the form that `Model.evaluate` gives."""
        tally = Tally(METRICS)
        for _ in self._decoded(data, _with_reference(columns), reading, tally):
            pass
        if not tally.measured:
            raise _no_references()
        return pa.Table.from_pylist([estimate._asdict() for estimate in tally.estimates()])

    def tune(self, dev: Any, columns: ColumnNames = None, **reading: Any) -> dict[str, float]:
        """Sets the weights that were not given to those with the fewest errors on `dev`."""
        given, pieces = _with_reference(columns), []
        for piece in pieces_of(read_logits(dev, given, reading)):
            pieces.append((self._frames(piece, given), bind(piece.rows, [REFERENCE], given)[0]))
        # Where words are not spaced, a whole line would count as one word.
        metric = CER if self._labels.is_unspaced else WER

        def error_rate(options: DecodeOptions) -> float:
            def statistics(piece: tuple[list[Float32Array], pa.Array]) -> Arrays:
                frames, references = piece
                found = self._transcribe(frames, np.asarray(references.is_null()), options)
                return error_statistics(references, found["transcript"], self._labels)

            tally = Tally([metric])
            for measured in parallel_map(statistics, pieces):
                tally.add(measured)
            if not tally.measured:
                raise _no_references()
            return float(metric.of(tally.totals))

        before = error_rate(self.options)
        self.options = tuned(self.options, self._given, error_rate)
        weights = {name: float(getattr(self.options, name)) for name in WEIGHTS}
        flags = " ".join(f"--{name.replace('_', '-')} {value:g}" for name, value in weights.items())
        change = f"from {before:.4f} to {error_rate(self.options):.4f}"
        say(f"Tuning took the {metric.name.upper()} of the dev rows {change}, with {flags}.")
        return weights

    def start(self) -> "Recording":
        """Begins a recording that comes in chunks."""
        return Recording(
            Searcher(self._prior, self._labels, self.options), self._labels, self.options
        )

    def _decoded(
        self, data: Any, given: Columns, reading: Mapping[str, Any], tally: Tally
    ) -> Iterator[pa.RecordBatch]:
        batches = read_logits(data, given, reading)

        def whole_rows(piece: Piece) -> tuple[pa.RecordBatch, dict[str, pa.Array]]:
            is_null = np.asarray(logits_of(piece.rows, given).is_null())
            return piece.rows, self._transcribe(self._frames(piece, given), is_null, self.options)

        results: Iterable[tuple[pa.RecordBatch, dict[str, pa.Array]]]
        if RECORDING.name in given:
            results = self._chunks(pieces_of(batches), given)
        elif getattr(batches, "is_live", False):
            # Reading ahead in a pipe would hold results back until more rows come.
            results = map(whole_rows, pieces_of(batches))
        else:
            results = parallel_map(whole_rows, pieces_of(batches))
        for rows, added in track(results, "Decoding", lambda result: len(result[0])):
            if RECORDING.name not in given and resolve(rows.schema, [REFERENCE], given):
                references = bind(rows, [REFERENCE], given)[0]
                tally.add(error_statistics(references, added["transcript"], self._labels))
            names = renamed_clear_of(rows.schema.names, added)
            yield pa.record_batch([*rows.columns, *added.values()], [*names, *added])

    def _chunks(
        self, pieces: Iterable[Piece], given: Columns
    ) -> Iterator[tuple[pa.RecordBatch, dict[str, pa.Array]]]:
        """Consecutive rows of one recording are its chunks. Each gets the results so far."""
        current, recording = None, self.start()
        for piece in pieces:
            names = bind(piece.rows, [RECORDING], given)[0].to_pylist()
            for row, frames in enumerate(self._frames(piece, given)):
                if names[row] is None or names[row] != current:
                    current, recording = names[row], self.start()
                yield piece.rows[row : row + 1], recording.after(frames)

    def _frames(self, piece: Piece, given: Columns) -> list[Float32Array]:
        column = logits_of(piece.rows, given)
        try:
            return utterances(column, self._labels)
        except InputError as error:
            row = f", row {piece.first + error.row + 1}" if isinstance(error, RowError) else ""
            raise InputError(f"{source_of(piece.rows) or 'The input'}{row}: {error}") from None

    def _transcribe(
        self, frames: list[Float32Array], is_null: BoolArray, options: DecodeOptions
    ) -> dict[str, pa.Array]:
        searcher = Searcher(self._prior, self._labels, options)
        # With no rows, one empty utterance is decoded, to give the columns their types.
        started = [searcher.begin() for _ in range(max(len(frames), 1))]
        searcher.feed(started[: len(frames)], frames)
        found = searcher.finish(started)
        columns = transcript_columns(found, self._labels, options, np.resize(is_null, len(started)))
        return {name: column[: len(frames)] for name, column in columns.items()}


class Recording:
    """One utterance that is decoded as it comes. How it is cut into chunks changes no result."""

    def __init__(self, searcher: Searcher, labels: Labels, options: DecodeOptions) -> None:
        self._searcher, self._labels, self._options = searcher, labels, options
        self._utterance = searcher.begin()

    def feed(self, logits: Any) -> dict[str, Any]:
        """Takes the next frames, and gives the row that `decode` would if they were the last."""
        (frames,) = utterances(as_column([as_matrix(logits)]), self._labels)
        return {name: column[0].as_py() for name, column in self.after(frames).items()}

    def after(self, frames: Float32Array) -> dict[str, pa.Array]:
        """`feed` for checked log probabilities, with the results as columns of one row."""
        self._searcher.feed([self._utterance], [frames])
        found = self._searcher.finish([self._utterance])
        return transcript_columns(found, self._labels, self._options, np.zeros(1, np.bool_))


def _with_reference(columns: ColumnNames) -> Columns:
    """Naming a role's column makes it required."""
    given = parse_columns(columns)
    if RECORDING.name in given:
        raise InputError("Errors are counted in whole utterances, so leave out the role recording.")
    return {REFERENCE.name: [REFERENCE.name]} | given


def _no_references() -> InputError:
    return InputError("No row has both logits and a reference text to count errors against.")
