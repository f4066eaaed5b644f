"""The ledger, which has a table for each kind of record, and a change to it."""

from collections.abc import Collection, Iterator
from operator import attrgetter

import msgspec
from msgspec import field

from gramline.core.memo import remembered
from gramline.storage.store.ledger.corpora import (
    Batch,
    CleanedPart,
    DuplicateRows,
    Exported,
    ForgottenRows,
    MonitorResult,
    Part,
    Sketches,
    SourceRecord,
)
from gramline.storage.store.ledger.models import (
    BucketThresholds,
    Counts,
    PromotionState,
    Scores,
    Version,
)
from gramline.storage.store.packs import file_of


class Ledger(msgspec.Struct, omit_defaults=True):
    """Every table of records. Treat it as read-only: changes go through `Store.commit`."""

    sources: dict[str, SourceRecord] = {}
    batches: dict[str, Batch] = {}
    # By the identity of the part and all the parts before it.
    duplicate_rows: dict[str, DuplicateRows] = field(default_factory=dict, name="marks")
    cleaned: dict[str, CleanedPart] = {}  # By corpus and the part that was cleaned.
    sketches: dict[str, Sketches] = {}  # By file.
    moves: dict[str, str] = {}  # By corpus, a file of the rows that follow a near copy's split.
    counts: dict[str, Counts] = {}
    versions: dict[str, Version] = {}
    promotion_states: dict[str, PromotionState] = field(default_factory=dict, name="standings")
    # By version.
    bucket_thresholds: dict[str, BucketThresholds] = field(default_factory=dict, name="cuts")
    scores: dict[str, Scores] = {}
    monitor_results: dict[str, MonitorResult] = field(default_factory=dict, name="watches")
    blocks: dict[str, ForgottenRows] = {}
    exported: dict[str, Exported] = {}  # By location.
    done: dict[str, str] = {}  # For other work, the identity of what it was last done on.
    counters: dict[str, int] = {}
    tables: dict[str, str] = {}  # The file of each report table.
    # Edits that are not in those files yet, in order: a file's key and "", or an id and JSON.
    pending: dict[str, str] = {}

    @property
    def forget_requests(self) -> int:
        """How many times `forget` has erased rows."""
        return self.counters.get("forgets", 0)

    def promotion_state(self, model: str) -> PromotionState:
        return self.promotion_states.get(model, PromotionState())

    def current(self, model: str) -> Version | None:
        """The promoted version."""
        promoted = self.promotion_state(model).promoted
        return self.versions[f"{model}@{promoted[-1]}"] if promoted else None

    def batches_of(self, corpus: str) -> list[Batch]:
        """All that the corpus has ever had, oldest first."""
        return _batches_of(corpus, self.batches).copy()

    def sources_of(self, corpus: str) -> dict[str, SourceRecord]:
        return _sources_of(corpus, self.sources).copy()

    def blocks_of(self, corpus: str) -> dict[str, ForgottenRows]:
        return {key: block for key, block in self.blocks.items() if block.corpus == corpus}

    def scores_of(self, version: Version, part: Part) -> Scores | None:
        return self.scores.get(f"{version.key}:{part.id}")

    def versions_of(self, model: str) -> list[Version]:
        return [version for version in self.versions.values() if version.model == model]

    def open_alerts(self) -> list[MonitorResult]:
        return _open_alerts(self.monitor_results).copy()

    def cut_short(self) -> dict[str, Batch]:
        """By its key, the last batch of each file that ends inside a row, if that is in use."""
        keys = _cut_short(self.sources)
        if not keys:
            return {}
        batches = sorted(self.batches.values(), key=attrgetter("number"))
        last = {batch.source: batch for batch in batches if batch.source in keys}
        return {key: batch for key, batch in last.items() if not (batch.discarded or batch.retired)}

    def set_aside(self) -> set[int]:
        """The batches that no export or promoted model may hold: discarded, or under an alert."""
        return self.discarded() | {alert.batch for alert in self.open_alerts()}

    def discarded(self) -> set[int]:
        return _discarded(self.batches).copy()

    def with_status(self, old: str, new: str, batches: Collection[int]) -> dict[str, MonitorResult]:
        """The records to put so that the alerts on some batches go from one status to another."""
        return {
            key: msgspec.structs.replace(result, status=new)
            for key, result in self.monitor_results.items()
            if result.status == old and result.batch in batches
        }

    def files(self) -> Iterator[str]:
        """The key of every file and folder that a record names."""
        return map(file_of, self._keys())

    def _keys(self) -> Iterator[str]:
        for batch in self.batches.values():
            yield from (part.file for part in (*batch.parts, *batch.rejects))
            if batch.repeats and batch.repeats.file:
                yield batch.repeats.file
        for cleaned in self.cleaned.values():
            yield from (part.file for part in (cleaned.kept, cleaned.dropped) if part)
            yield from filter(None, [cleaned.lines, cleaned.notes])
        yield from (record.hashes for record in self.exported.values() if record.hashes)
        yield from self.sketches
        yield from self.moves.values()
        yield from (record.file for record in self.duplicate_rows.values() if record.file)
        yield from (folder for counts in self.counts.values() for folder in counts.folders)
        yield from (version.folder for version in self.versions.values() if version.folder)
        yield from (key for v in self.versions.values() if v.folder for key in v.shared)
        yield from (scores.file for scores in self.scores.values())
        yield from (block.file for block in self.blocks.values())
        yield from (block.near_file for block in self.blocks.values() if block.near_file)
        yield from self.tables.values()
        yield from (key for key, inline in self.pending.items() if not inline)


@remembered
def _batches_of(corpus: str, batches: dict[str, Batch]) -> list[Batch]:
    return sorted([b for b in batches.values() if b.corpus == corpus], key=attrgetter("number"))


@remembered
def _sources_of(corpus: str, sources: dict[str, SourceRecord]) -> dict[str, SourceRecord]:
    return {key: source for key, source in sources.items() if source.corpus == corpus}


@remembered
def _cut_short(sources: dict[str, SourceRecord]) -> set[str]:
    return {key for key, s in sources.items() if s.cut_short_from is not None and not s.replaced}


@remembered
def _open_alerts(results: dict[str, MonitorResult]) -> list[MonitorResult]:
    return [result for result in results.values() if result.status == "open"]


@remembered
def _discarded(batches: dict[str, Batch]) -> set[int]:
    return {batch.number for batch in batches.values() if batch.discarded}


class Change(msgspec.Struct, omit_defaults=True):
    """One commit: records to drop by table, and then records to put."""

    put: Ledger = field(default_factory=Ledger)
    drop: dict[str, list[str]] = {}

    def applied_to(self, ledger: Ledger) -> Ledger:
        tables = {}
        for name in Ledger.__struct_fields__:
            if getattr(self.put, name) or self.drop.get(name):
                tables[name] = table = dict(getattr(ledger, name))
                for key in self.drop.get(name, ()):
                    table.pop(key, None)
                table.update(getattr(self.put, name))
        return msgspec.structs.replace(ledger, **tables)
