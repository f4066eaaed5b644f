"""A project: a `gramline.toml` and its store. Each method imports only what it needs."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gramline.core.errors import GramlineError, InputError
from gramline.core.progress import say
from gramline.reports import summary
from gramline.storage.store.journal import interrupted_runs, record_interruptions
from gramline.storage.store.ledger import Batch, Decision, MonitorResult
from gramline.storage.store.store import Store
from gramline.workspace.config import Config, locate
from gramline.workspace.config_file import load_config

if TYPE_CHECKING:
    import pyarrow as pa

    from gramline.api.models import Model
    from gramline.commands.backup import Backup
    from gramline.commands.forget import Forgotten
    from gramline.commands.gc import Freed
    from gramline.commands.verify import Verification
    from gramline.flows.agenda import Due
    from gramline.flows.outcome import Outcome
    from gramline.models.roles import Columns
    from gramline.workspace.workspace import Workspace

_SQL_BATCH_ROWS = 8192


def _listed(given: Any) -> list[Any]:
    """An argument that is one value or several. A string is one."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _numbers(batch: int | Sequence[int]) -> list[int]:
    return [int(number) for number in _listed(batch)]


class Project:
    """`path` is a `gramline.toml` or its folder. Each call sees the file as it then stands."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = load_config(path).path

    def __repr__(self) -> str:
        return f"Project({str(self.path)!r})"

    def _open(self) -> "Workspace":
        from gramline.workspace.workspace import open_workspace

        workspace = open_workspace(self.path)
        self._report_interruptions(workspace.store, workspace.config)
        return workspace

    @staticmethod
    def _report_interruptions(store: Store, config: Config) -> None:
        """A run that was killed could not say so itself."""
        with suppress(OSError, GramlineError):  # A damaged store must still open, to be repaired.
            before = store.read()
            record_interruptions(store)
            if store.read() is not before and interrupted_runs(store):
                from gramline.reports.publishing import publish_unless_running

                publish_unless_running(store, config)

    def run(self) -> "Outcome":
        """Does whatever is out of date. If a step fails, the others go on, and then it raises."""
        from gramline.flows.launch import run_once

        return run_once(self._open())

    def plan(self) -> "list[Due]":
        """What `run` would do, and why. It changes nothing."""
        from gramline.flows.agenda import agenda
        from gramline.workspace.workspace import open_workspace

        return agenda(open_workspace(self.path), dry_run=True)

    def serve(self, port: int = 4200, host: str = "127.0.0.1") -> None:
        """Runs the schedule and watches the landing folders, until it is interrupted."""
        from gramline.flows.serving import serve

        serve(self._open(), port, host)

    def status(self) -> dict[str, Any]:
        """`health`, `corpora`, `models`, `decisions`, open `alerts`, `blocks` and the `report`."""
        from gramline.reports.health.reading import read_health

        config = load_config(self.path)
        store = Store(config.store_location)
        store.drop_erased_copies()
        self._report_interruptions(store, config)
        return {"health": read_health(store, config).to_dict()} | summary.status(store, config)

    def sql(self, query: str) -> "pa.Table":
        """Queries the corpora, their duplicates, counts and scores, and the report tables."""
        import pyarrow as pa

        batches = list(self.stream_sql(query))
        return pa.Table.from_batches(batches) if batches else pa.table({})

    def stream_sql(self, query: str) -> "Iterator[pa.RecordBatch]":
        """`sql` batch by batch. A result with no rows is one empty batch."""
        import pyarrow as pa

        from gramline.commands.query import session

        workspace = self._open()
        with ExitStack() as stack:
            with workspace.limited():
                connection = stack.enter_context(session(workspace, query))
            if (result := connection.sql(query)) is not None:
                reader = result.to_arrow_reader(_SQL_BATCH_ROWS)
                yield pa.RecordBatch.from_pylist([], reader.schema)
                yield from reader

    def tables(self) -> "dict[str, pa.Table]":
        """Every report table, as the report and the feeds show it."""
        from gramline.reports.publishing import visible_tables

        workspace = self._open()
        return visible_tables(workspace.store, workspace.config, workspace.store.read())

    def report(self) -> str:
        """Rebuilds the feeds and the HTML report, and gives the report's location."""
        from gramline.reports.publishing import publish_unless_running

        workspace = self._open()
        workspace.store.read()  # It raises if the store is damaged.
        publish_unless_running(workspace.store, workspace.config)
        return workspace.store.objects.url(summary.PAGE)

    def load(self, reference: str) -> "Model":
        """A model's promoted version, or `name@version`."""
        from gramline.api.models import Model
        from gramline.workspace.store import ProjectStore, find_version

        config = load_config(self.path)
        store = ProjectStore(config.store_location)
        store.drop_erased_copies()
        version = find_version(store.read(), config.models, reference)
        if version.revoked and "@" in reference:
            raise InputError(f"{reference} is revoked, since it saw rows that have been forgotten.")
        model = store.model(version)
        if version.revoked and model.holds_rows:
            raise InputError(f"{reference} holds forgotten rows. `gramline run` replaces it.")
        return Model(model)

    def held_out(self, *references: str) -> "tuple[Iterable[pa.RecordBatch], Columns]":
        """The test rows of the first model's corpus, which none of the versions trained on."""
        from gramline.storage.store.parts import read_views
        from gramline.workspace.recipes import selections
        from gramline.workspace.store import find_version, held_out_range

        workspace = self._open()
        ledger = workspace.store.read()
        versions = [find_version(ledger, workspace.models, reference) for reference in references]
        model = workspace.models.get(versions[0].model)
        if model is None or model.corpus is None:
            raise InputError(
                f"{versions[0].model} has no corpus with held-out rows. Name the rows to use."
            )
        views = model.corpus.views(ledger, selections(ledger, model)[-1])
        rows = read_views(workspace.store.objects, views, held_out_range(*versions))
        return rows, model.columns(model.corpus)

    def promote(self, reference: str) -> Decision:
        """Promotes `name@version`, or a model's latest version, whatever the gate said."""
        from gramline.commands.decisions import promote

        return promote(self._open(), reference)

    def rollback(self, reference: str) -> Decision:
        """Goes back to the version promoted before, or to `name@version`."""
        from gramline.commands.decisions import rollback

        return rollback(self._open(), reference)

    def keep(self, *models: str) -> list[Decision]:
        """Keeps each model's version in service, and so closes its hold, if it has one."""
        from gramline.commands.decisions import keep

        return keep(self._open(), models)

    def acknowledge(
        self, monitor: str | None = None, batch: int | Sequence[int] | None = None
    ) -> list[MonitorResult]:
        """Accepts open alerts, so that models trained on those batches can be promoted."""
        from gramline.commands.decisions import acknowledge

        return acknowledge(self._open(), monitor, [] if batch is None else _numbers(batch))

    def discard(self, corpus: str, batch: int | Sequence[int]) -> list[Batch]:
        """Sets batches aside. The next run takes them out of exports and models."""
        from gramline.commands.batches import set_discarded

        return set_discarded(self._open(), corpus, _numbers(batch), discarded=True)

    def restore(self, corpus: str, batch: int | Sequence[int]) -> list[Batch]:
        """Brings discarded batches back, and accepts any alerts that they had."""
        from gramline.commands.batches import set_discarded

        return set_discarded(self._open(), corpus, _numbers(batch), discarded=False)

    def forget(
        self,
        corpus: str,
        id: str | int | Sequence[str | int] = (),
        source: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
        where: str | None = None,
        batch: int | Sequence[int] = (),
        dry_run: bool = False,
        only: bool = False,
    ) -> "Forgotten":
        """Erases rows, keeps them out, and revokes the versions that saw them.

        They also leave other corpora that have read the same files, unless `only` is set.
        Follow it with `run` and then `gc`. A dry run only says what would be erased.
        """
        from gramline.commands.choosing import Request
        from gramline.commands.forget import forget

        ids, sources = list(map(str, _listed(id))), list(map(str, _listed(source)))
        request = Request(ids=ids, sources=sources, batches=_numbers(batch), where=where)
        workspace = self._open()
        with workspace.limited():
            return forget(workspace, corpus, request, dry_run, only)

    def unblock(self, corpus: str, block: str | int | None = None) -> list[str]:
        """Lets forgotten rows in again: those of one block, or of all the corpus's."""
        from gramline.commands.forget import unblock

        return unblock(self._open(), corpus, None if block is None else str(block))

    def gc(self) -> "Freed":
        """Frees what no kept version needs."""
        from gramline.commands.gc import collect

        return collect(self._open())

    def verify(self, repair: bool = False) -> "Verification":
        """Checks every stored file. The result has `damaged`, and what a repair has `lost`.

        A repair rebuilds rows from their landing files, and the rest by running the project.
        """
        from gramline.commands.repair import mend, recount
        from gramline.commands.verify import verify

        workspace = self._open()
        with workspace.limited():
            found = mend(workspace) if repair else verify(workspace.store)
        for damage in found.damaged:
            say(f"{damage.file} is damaged: {damage.fault}. It held {damage.holds}.")
        for loss in found.lost:
            say(f"Lost: {loss}.")
        if repair and found.damaged:
            try:
                self.run()
            finally:
                with workspace.limited():
                    recount(workspace)
        return found

    def backup(self, destination: str | os.PathLike[str]) -> "Backup":
        """Copies the store as of one commit to a folder or a URL. It is safe during a run."""
        from gramline.commands.backup import back_up
        from gramline.storage.locations import normalized
        from gramline.workspace.store import ProjectStore

        config = load_config(self.path)
        store = ProjectStore(config.store_location)
        return back_up(store, ProjectStore(locate(Path.cwd(), normalized(destination))))
