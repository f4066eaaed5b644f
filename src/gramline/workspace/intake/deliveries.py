"""A stretch of a landing file, and what reading it gave."""

import time
from collections.abc import Iterable

import msgspec
from msgspec import field

from gramline.storage import landing, readers
from gramline.storage.landing import Arrival
from gramline.storage.store.ledger import Part
from gramline.storage.store.objects import Objects
from gramline.storage.store.packs import is_packed
from gramline.workspace.days import DAY_SECONDS, file_time
from gramline.workspace.items import ProjectCorpus


class Span(msgspec.Struct, frozen=True):
    """Some of a file's bytes, from one end of a row to another."""

    arrival: Arrival
    start: int
    stop: int


class Delivery(msgspec.Struct):
    """What a file, or a span of it, gave."""

    arrival: Arrival
    parts: list[Part] = field(default_factory=list)
    rejects: list[Part] = field(default_factory=list)
    columns: dict[str, None] = field(default_factory=dict)
    forgotten: int = 0
    without_input: int = 0
    refusal: str | None = None
    is_cut_short: bool = False  # One of its bad rows is the file's broken end.
    # As in the file's record.
    head: str = ""
    digest: str = ""
    complete: int | None = None

    def add(self, other: "Delivery") -> None:
        self.parts += other.parts
        self.rejects += other.rejects
        self.columns |= other.columns
        self.forgotten += other.forgotten
        self.without_input += other.without_input
        self.refusal = self.refusal or other.refusal
        self.is_cut_short |= other.is_cut_short
        if other.digest:
            self.head, self.digest, self.complete = other.head, other.digest, other.complete


def identified(corpus: ProjectCorpus, span: Span) -> Delivery:
    """A delivery with no rows yet. That of a file's last span has what its record needs."""
    file, delivery = span.arrival.file, Delivery(span.arrival)
    if span.stop == file.size:
        delivery.head, delivery.digest = landing.head_and_digest_of(file)
        if file.size:
            options = corpus.reading, corpus.string_columns
            delivery.complete = readers.complete_size(file, *options, span.start)
    return delivery


def delete_parts(objects: Objects, deliveries: Iterable[Delivery]) -> None:
    """For deliveries that are not to be committed. A pack has other files' rows, and is left."""
    parts = (part for delivery in deliveries for part in (*delivery.parts, *delivery.rejects))
    objects.delete(part.file for part in parts if not is_packed(part.file))


def undated_day(corpus: ProjectCorpus, file: readers.Source) -> int:
    moment = file_time(corpus.settings, file.name, file.modified, time.time())
    return int(moment // DAY_SECONDS)
