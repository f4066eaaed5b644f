"""A list of cleaners, run one after another over each batch."""

import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.cleaning.boilerplate import Boilerplate, common_lines
from gramline.cleaning.contract import Cleaner, Context, with_added
from gramline.cleaning.cuts import Measured
from gramline.cleaning.registry import Entry, make_cleaner
from gramline.core.arrays import Int64Array, UInt64Array
from gramline.core.errors import InputError
from gramline.core.files import cache_folder, replacing
from gramline.core.identity import content_identity, identity
from gramline.core.long_rows import check_long_rows
from gramline.storage.schemas import conform, unified

REASON, DETAIL = "reason", "detail"
_TOKEN_BYTES = 80  # The most memory that a cleaner takes for each token of a row.
_LARGE_FILE_BYTES = 1 << 20


class Measurements(NamedTuple):
    """What one cleaner measured and removed, for the report."""

    cleaner: str
    rows: Int64Array  # The positions in the input of the rows that reached it.
    measured: Sequence[Measured]
    removed_lines: pa.Array | None


class Cleaned(NamedTuple):
    """Both batches keep the order of the input."""

    kept: pa.RecordBatch
    dropped: pa.RecordBatch  # Rows as the cleaner that dropped them left them, with the reason.
    kept_rows: Int64Array  # Each row's position in the input.
    dropped_rows: Int64Array
    measurements: list[Measurements]  # One for each cleaner that ran.


class Chain:
    """Checks its entries at once, and leaves heavy set-up to the first batch.

    It pickles, and may be called from several threads. With `boilerplate` it takes two passes:
    `observe` every batch, give the results to `common`, and pass what that returns to `clean`.
    """

    def __init__(
        self, entries: Iterable[Entry], context: Context, later: Iterable[Entry] = ()
    ) -> None:
        """`later` are cleaners that another chain will run. They only conceal dropped rows here."""
        self.entries, self.context, self._later = list(entries), context, list(later)
        self._all = [make_cleaner(entry, context) for entry in self.entries + self._later]
        self.cleaners = self._all[: len(self.entries)]
        self.names = [cleaner.name for cleaner in self.cleaners]
        if self.names.count(Boilerplate.name) > 1:
            raise InputError("The cleaner boilerplate is there twice. Once is enough.")
        self._boilerplate = next((c for c in self.cleaners if isinstance(c, Boilerplate)), None)
        self._prepared: set[Cleaner[Any]] = set()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Chain, (self.entries, self.context, self._later)

    @property
    def models(self) -> list[str]:
        """The models that settings name."""
        return list(dict.fromkeys(name for cleaner in self.cleaners for name in cleaner.models()))

    @property
    def expressions(self) -> list[str]:
        """The SQL of `where` and `set`."""
        return [sql for cleaner in self.cleaners for sql in cleaner.expressions()]

    @property
    def input_role(self) -> str:
        return "html" if "html" in self.names else "text"

    @property
    def needs_corpus(self) -> bool:
        """Whether it takes two passes."""
        return self._boilerplate is not None

    def identity(self) -> str:
        """Changes with any revision, setting or file. No large file is read twice."""
        running = [
            (c.name, c.revision, c.settings.to_dict(), [_file_identity(path) for path in c.files()])
            for c in self.cleaners
        ]
        concealing = [
            (c.name, c.revision, c.settings.to_dict())
            for c in self._all[len(self.cleaners) :]
            if type(c).conceal is not Cleaner.conceal
        ]
        return identity(running, concealing, self.context.columns)

    def split(self) -> tuple["Chain", "Chain"]:
        """The cleaners before `boilerplate`, and the rest. Either may be empty."""
        cut = self.cleaners.index(self._boilerplate) if self._boilerplate else len(self.cleaners)
        return (
            Chain(self.entries[:cut], self.context, self.entries[cut:] + self._later),
            Chain(self.entries[cut:], self.context, self._later),
        )

    def observe(self, batch: pa.RecordBatch) -> pa.Table | None:
        """The lines of the rows that reach `boilerplate`, or None if the chain takes one pass."""
        if self._boilerplate is None:
            return None
        before = self.cleaners[: self.cleaners.index(self._boilerplate)]
        return self._boilerplate.observe(self._run(before, batch, None).kept)

    def common(self, observations: Iterable[pa.Table | Path]) -> UInt64Array:
        """The sorted hashes of the common lines, from tables or Parquet files of `observe`."""
        if self._boilerplate is None:
            return np.zeros(0, np.uint64)
        return common_lines(observations, self._boilerplate.settings.min_documents)

    def clean(self, batch: pa.RecordBatch, common: UInt64Array | None = None) -> Cleaned:
        return self._run(self.cleaners, batch, common)

    def _run(
        self, cleaners: list[Cleaner[Any]], batch: pa.RecordBatch, common: UInt64Array | None
    ) -> Cleaned:
        check_long_rows(batch, _TOKEN_BYTES)
        rows = np.arange(len(batch))
        no_strings = pa.array([], pa.string())
        pieces = [self._concealed(with_reasons(batch[:0], no_strings), 0)]
        piece_rows, measurements = [rows[:0]], []
        for step, cleaner in enumerate(cleaners):
            if not len(batch) and not cleaner.takes_empty_batches:
                break
            self._prepare(cleaner)
            if isinstance(cleaner, Boilerplate):
                assert common is not None, "Pass the result of `common`."
                outcome = cleaner.without(batch, common)
            else:
                outcome = cleaner.clean(batch)
            batch = outcome.batch
            measurements.append(
                Measurements(cleaner.name, rows, outcome.measured, outcome.removed_lines)
            )
            if outcome.reasons is not None:
                drop = np.asarray(outcome.reasons.is_valid())
                reasons = outcome.reasons.filter(drop)
                reasons = pc.binary_join_element_wise(cleaner.name, reasons, ": ")
                details = None if outcome.details is None else outcome.details.filter(drop)
                dropped = with_reasons(batch.filter(drop), reasons, details)
                pieces.append(self._concealed(dropped, step))
                piece_rows.append(rows[drop])
                if len(dropped):
                    batch, rows = batch.filter(~drop), rows[~drop]
            if outcome.kept is not None:
                batch = outcome.kept
        dropped_rows = np.concatenate(piece_rows)
        order = np.argsort(dropped_rows)
        return Cleaned(batch, _stacked(pieces).take(order), rows, dropped_rows[order], measurements)

    def _prepare(self, cleaner: Cleaner[Any]) -> None:
        with self._lock:
            if cleaner not in self._prepared:
                cleaner.prepare()
                self._prepared.add(cleaner)

    def _concealed(self, dropped: pa.RecordBatch, step: int) -> pa.RecordBatch:
        for cleaner in self._all[step:]:
            dropped = cleaner.conceal(dropped)
        return dropped


def with_reasons(
    rows: pa.RecordBatch, reasons: pa.Array, details: pa.Array | None = None
) -> pa.RecordBatch:
    """Dropped rows with the columns `reason` and `detail`."""
    details = pa.nulls(len(rows), pa.string()) if details is None else details.cast(pa.string())
    return with_added(rows, {REASON: reasons, DETAIL: details})


def _stacked(pieces: list[pa.RecordBatch]) -> pa.RecordBatch:
    """Dropped rows from several cleaners, which may have added columns on the way."""
    schema = unified(piece.schema for piece in pieces)
    schema = pa.schema(sorted(schema, key=lambda field: field.name in (REASON, DETAIL)))
    return pa.concat_batches([conform(piece, schema) for piece in pieces])


def _file_identity(path: Path) -> str:
    """A large file's identity is remembered for as long as the file is untouched."""
    status = path.stat()
    if status.st_size < _LARGE_FILE_BYTES:
        return content_identity(path)
    state = identity(str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    note = cache_folder("file-identities") / state
    with suppress(OSError):
        return note.read_text()
    found = content_identity(path)
    with suppress(OSError), replacing(note) as draft:
        draft.write_text(found)
    return found
