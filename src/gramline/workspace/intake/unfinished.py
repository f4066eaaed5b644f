"""Files that may still be being written, as a run with `quiet` meets them.

Whole rows can be read from a plain file of lines at any time. Any other file must have been quiet.
One that is quiet but looks cut off may be a copy that has stalled, and gets more time.
"""

import math
import time
from collections.abc import Container, Iterable
from contextlib import suppress
from contextvars import ContextVar

import pyarrow as pa
from msgspec.structs import replace

from gramline.core.errors import InputError
from gramline.storage import landing, readers
from gramline.storage.landing import Arrival
from gramline.storage.locations import is_url
from gramline.storage.readers import Source
from gramline.storage.readers.reading import Reading
from gramline.storage.store import ledger
from gramline.workspace.intake.deliveries import Delivery
from gramline.workspace.items import ProjectCorpus

PATIENCE_SECONDS = 60.0  # After `quiet`, for a file that looks cut off.
WATCHED_SECONDS = 2.0  # A new file that ends inside a line is watched so long for a writer.
CUT_SHORT = "cut short"  # Every reader's words for a file that ends too soon.
_BUFFER_BYTES = 4096  # Copies and buffered writers stop at multiples of this.

never_quiet: ContextVar[Container[str] | None] = ContextVar("never_quiet", default=None)
"""The files that a watcher has seen change for longer than `quiet`. Any other new file is likely
to be complete in a moment, and should be one batch. With no watcher, any file may be a stream."""


def seconds_still(file: Source) -> float:
    """An object store shows a file only when it is whole."""
    return math.inf if is_url(file.location) else abs(time.time() - file.modified)


def may_be_unfinished(file: Source, corpus: ProjectCorpus) -> bool:
    return corpus.quiet > 0 and seconds_still(file) < corpus.quiet + PATIENCE_SECONDS


def finished_part(arrival: Arrival, corpus: ProjectCorpus, all_or_nothing: bool) -> Arrival | None:
    """The arrival with as much of its file as can be read now, or None if nothing can."""
    file, has_grown = arrival.file, arrival.why == "has grown"
    if not may_be_unfinished(file, corpus):
        return arrival
    is_quiet, streams = seconds_still(file) >= corpus.quiet, never_quiet.get()
    is_stream = has_grown or streams is None or file.name in streams
    if not file.size or not (is_quiet or is_stream):
        return None
    end = _end_of_whole_rows(arrival, corpus)
    # Many a finished file lacks its last line break. One that grows has most likely paused.
    if is_quiet and (end in (None, file.size) or not (has_grown or _is_cut(file, corpus, end))):
        return arrival
    read_before = sum(arrival.known.sizes) if arrival.known else 0
    if not end or all_or_nothing or end < read_before or (has_grown and end == read_before):
        return None
    return replace(arrival, file=file._replace(size=end), is_partial=True)


def is_being_copied(
    arrival: Arrival, files: list[Source], records: Iterable[ledger.SourceRecord]
) -> bool:
    """Whether it is the start of a known file. Only a whole copy is sure to be seen as a repeat."""
    if not arrival.is_partial or arrival.known:
        return False
    file = arrival.file
    with suppress(OSError, InputError):
        head, is_short = landing.head_of(file), file.size < landing.HEAD_BYTES
        alike = {record.name for record in records if is_short or record.head == head} - {file.name}
        others = [other for other in files if other.name in alike]
        for size in (min(file.size, _BUFFER_BYTES), file.size):  # Most differ early on.
            digest = landing.digest_of(file, [size]) if others else None
            others = [other for other in others if landing.digest_of(other, [size]) == digest]
        return bool(others)
    return False


def looks_cut_off(delivery: Delivery) -> bool:
    """Half of an image, or one file of a pair, can have nearly any fault but a wrong column."""
    refusal, is_read_whole = delivery.refusal or "", delivery.complete is None
    is_suspect = is_read_whole and bool(refusal) and 'no column "' not in refusal
    return is_suspect or CUT_SHORT in refusal or delivery.is_cut_short


def cut_short_from(delivery: Delivery) -> float | None:
    """From when on a file that ends inside a row needs a person, unless more of it comes."""
    arrival, file = delivery.arrival, delivery.arrival.file
    if not delivery.is_cut_short:
        return None
    if arrival.known and arrival.why != "has grown":  # It may have been accepted.
        return arrival.known.cut_short_from
    ends_inside_line = delivery.complete is not None and delivery.complete < file.size
    if ends_inside_line and (arrival.known or _is_growing(file)):
        return file.modified + PATIENCE_SECONDS
    return 0


def _is_growing(file: Source) -> bool:
    time.sleep(max(WATCHED_SECONDS - seconds_still(file), 0))
    return not landing.held_still(file, digest=None)


def _end_of_whole_rows(arrival: Arrival, corpus: ProjectCorpus) -> int | None:
    """None for a file that can only be read whole."""
    file = arrival.file
    with suppress(InputError, OSError), Reading(file, corpus.reading, frozenset()) as reading:
        if not file.sides and not reading.compression:
            return readers.complete_size(file, corpus.reading, corpus.string_columns, arrival.start)
    return None


def _is_cut(file: Source, corpus: ProjectCorpus, last_row: int | None) -> bool:
    """Whether a last row that has no line break is malformed, or ends where a buffer would."""
    if file.size % _BUFFER_BYTES == 0:
        return True
    rejects: list[pa.Table] = []
    options, columns = corpus.reading, corpus.string_columns
    try:
        list(readers.read(file, options, columns, last_row or 0, file.size, rejects.append))
    except (InputError, OSError):
        return True
    return bool(rejects)
