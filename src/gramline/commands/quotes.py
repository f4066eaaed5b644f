"""The report tables that may quote a corpus's rows, and the edit that takes the quotes out."""

from collections.abc import Collection, Mapping

from gramline.reports.tables.stored import stored_tables
from gramline.storage.store.edits import Edit, Row
from gramline.storage.store.ledger import Ledger, Version
from gramline.workspace.items import ProjectCorpus
from gramline.workspace.monitoring.pools import is_small
from gramline.workspace.workspace import Workspace

# Besides these, `rejects` quotes rows. It is made again from the batches whenever they change.
_QUOTING_TABLES = ("pictures", "moved", "metrics", "examples", "tallies")
_QUOTING_COLUMNS = {"buckets": "example", "runs": "error", "versions": "notes"}
_EVERY_ROW: list[Row] = [{}]


def without_quotes(patterns: Mapping[str, list[Row]]) -> Edit:
    """Clears the rows that match their table's patterns, and every row of a table that has none."""
    return Edit(
        drop={table: patterns.get(table, _EVERY_ROW) for table in _QUOTING_TABLES},
        blank={
            table: [(column, pattern) for pattern in patterns.get(table, _EVERY_ROW)]
            for table, column in _QUOTING_COLUMNS.items()
        },
    )


def rows_that_may_quote(
    workspace: Workspace,
    ledger: Ledger,
    corpus: ProjectCorpus,
    batches: Collection[int],
    revoked: list[Version],
) -> dict[str, list[Row]]:
    """By table, patterns for all that might quote some batches. Any run's error might."""
    heirs = [name for name, other in workspace.corpora.items() if other.root is corpus]
    tables, _ = stored_tables(workspace.store.objects, ledger, ["metrics", "examples", "tallies"])
    slices = tables.pop("metrics")["slice"].unique().to_pylist()
    by_value = [name for name in slices if name != "all" and not name.startswith("file=")]
    # A corpus that has left the project may have been made from this one.
    surveyed = {name for table in tables.values() for name in table["corpus"].to_pylist()}
    of_corpora = {"corpus": [*heirs, *sorted(surveyed - workspace.corpora.keys())]}
    of_versions = [{"model": version.model, "version": version.number} for version in revoked]
    return {
        "pictures": of_versions + _drawn_on_any_rows(workspace, ledger, heirs),
        "moved": _moved_words(workspace, ledger, corpus, heirs, batches),
        "metrics": [{"corpus": heirs, "slice": by_value}],
        "examples": [of_corpora],
        "tallies": [of_corpora],
        "buckets": [of_corpora],
        "versions": of_versions,
    }


def _drawn_on_any_rows(workspace: Workspace, ledger: Ledger, heirs: list[str]) -> list[Row]:
    """A version is drawn on rows that it saw, or on any if its corpus has none of those."""
    patterns = []
    for name in ledger.promotion_states:
        model = workspace.models.get(name)
        corpus = model and (model.corpus or next(iter(model.evaluated_on), None))
        if corpus and corpus.name not in heirs:
            continue
        batches = corpus.trusted_batches(ledger) if corpus else []
        present = [batch.number for batch in batches if batch.parts]
        saw_none = [v.number for v in ledger.versions_of(name) if not any(map(v.saw, present))]
        patterns.append({"model": name, "version": saw_none})
    return patterns


def _moved_words(
    workspace: Workspace,
    ledger: Ledger,
    corpus: ProjectCorpus,
    heirs: list[str],
    batches: Collection[int],
) -> list[Row]:
    """A batch's moved n-grams are its own words, or else earlier batches' words that it lacks."""
    small = {batch.number for batch in ledger.batches_of(corpus.name) if is_small(batch)}
    judged_together = () if small.isdisjoint(batches) else small
    # In format 1, a monitor compared its corpus with the words of its model's.
    monitors = [
        monitor.name
        for monitor in workspace.monitors.values()
        if monitor.model and monitor.model.spec.corpus in heirs
    ]
    return [
        {"batch": sorted({*batches, *judged_together})},
        {"corpus": heirs, "batch_share": 0.0},
        {"monitor": monitors, "batch_share": 0.0},
    ]
