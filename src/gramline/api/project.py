"""A project: a `gramline.toml` and its store. Each method imports only what it needs."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from gramline.core.errors import InputError
from gramline.reports import summary
from gramline.storage.store.ledger import Decision, MonitorResult
from gramline.storage.store.store import Store
from gramline.workspace.config import load_config

if TYPE_CHECKING:
    import pyarrow as pa

    from gramline.api.models import Model
    from gramline.commands.forget import Forgotten
    from gramline.commands.gc import Freed
    from gramline.flows.outcome import Outcome
    from gramline.models.roles import Columns
    from gramline.tasks.plan.agenda import Due
    from gramline.workspace.workspace import Workspace


class Project:
    """`path` is a `gramline.toml` or its folder. Each call sees the file as it then stands."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = load_config(path).path

    def __repr__(self) -> str:
        return f"Project({str(self.path)!r})"

    def _open(self) -> "Workspace":
        from gramline.workspace.checks import open_workspace

        return open_workspace(self.path)

    def run(self) -> "Outcome":
        """Does whatever is out of date. If a step fails, the others go on, and then it raises."""
        from gramline.flows.launch import run_once

        return run_once(self._open())

    def plan(self) -> "list[Due]":
        """What `run` would do, and why. It changes nothing."""
        from gramline.tasks.plan.agenda import Agenda

        agenda = Agenda(self._open())
        if agenda.problems and not agenda.due:
            raise InputError("\n".join(agenda.problems))
        return agenda.due

    def serve(self, port: int = 4200) -> None:
        """Runs the schedule and watches the landing folders, until it is interrupted."""
        from gramline.flows.serving import serve

        serve(self._open(), port)

    def status(self) -> dict[str, Any]:
        """`corpora`, `models`, last `decisions`, open `alerts`, and the `report`'s location."""
        config = load_config(self.path)
        return summary.status(Store(config.locate(config.top.store)), config)

    def sql(self, query: str) -> "pa.Table":
        """Queries `corpora.NAME`, `duplicates.NAME`, `counts`, `scores` and the report tables."""
        from gramline.storage.schemas import concatenate

        return concatenate(self.stream_sql(query))

    def stream_sql(self, query: str) -> "Iterator[pa.RecordBatch]":
        """`sql` batch by batch. A result with no rows is one empty batch."""
        import pyarrow as pa

        from gramline.commands.query import session

        workspace = self._open()
        with ExitStack() as stack:
            with workspace.limited():
                connection = stack.enter_context(session(workspace, query))
            if (result := connection.sql(query)) is not None:
                reader = result.to_arrow_reader(8192)
                yield pa.RecordBatch.from_pylist([], reader.schema)
                yield from reader

    def tables(self) -> "dict[str, pa.Table]":
        """Every report table, as the report and the feeds show it."""
        from gramline.reports.publishing import visible_tables

        workspace = self._open()
        return visible_tables(workspace, workspace.store.read())

    def report(self) -> str:
        """Rebuilds the feeds and the HTML report, and gives the report's location."""
        from gramline.reports.publishing import publish_unless_running

        workspace = self._open()
        workspace.store.read()
        publish_unless_running(workspace)
        return workspace.objects.url(summary.PAGE)

    def load(self, reference: str) -> "Model":
        """A model's promoted version, or `name@version`."""
        from gramline.api.models import Model
        from gramline.workspace.workspace import Workspace, find_version

        workspace = Workspace(load_config(self.path))
        version = find_version(workspace.store.read(), workspace.config, reference)
        if version.revoked and "@" in reference:
            raise InputError(f"{reference} is revoked, since it saw rows that have been forgotten.")
        return Model(workspace.model(version))

    def held_out(self, *references: str) -> "tuple[Iterable[pa.RecordBatch], Columns]":
        """The test rows of the first model's corpus, which none of the versions trained on."""
        from gramline.storage.store.parts import read_views
        from gramline.workspace.workspace import find_version

        workspace = self._open()
        ledger, config = workspace.store.read(), workspace.config
        versions = [find_version(ledger, config, reference) for reference in references]
        name = versions[0].model
        if name not in config.models or (corpus := config.models[name].corpus) is None:
            raise InputError(f"{name} has no corpus with held-out rows. Name the rows to use.")
        rows = (1 - min(version.test_share for version in versions), 1.0)
        views = workspace.training_views(ledger, name)
        return read_views(workspace.objects, views, rows), workspace.columns(name, corpus)

    def promote(self, reference: str) -> Decision:
        """Promotes `name@version`, or a model's latest version, whatever the gate said."""
        from gramline.commands.decisions import promote

        return promote(self._open(), reference)

    def rollback(self, reference: str) -> Decision:
        """Goes back to the version promoted before, or to `name@version`."""
        from gramline.commands.decisions import rollback

        return rollback(self._open(), reference)

    def acknowledge(
        self, monitor: str | None = None, batch: int | None = None
    ) -> list[MonitorResult]:
        """Accepts open alerts, so that models trained on those batches can be promoted."""
        from gramline.commands.decisions import acknowledge

        return acknowledge(self._open(), monitor, batch)

    def forget(
        self,
        corpus: str,
        id: str | int | Sequence[str | int] = (),
        source: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
        where: str | None = None,
    ) -> "Forgotten":
        """Removes rows, keeps them out, and revokes the versions that saw them. Then use `gc`."""
        from gramline.commands.forget import forget

        ids, sources = (
            [str(own)] if isinstance(own, str | int | os.PathLike) else list(map(str, own))
            for own in (id, source)
        )
        workspace = self._open()
        with workspace.limited():
            return forget(workspace, corpus, ids, sources, where)

    def gc(self) -> "Freed":
        """Frees what no kept version needs."""
        from gramline.commands.gc import collect

        return collect(self._open())
