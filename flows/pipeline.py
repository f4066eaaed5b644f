"""The two flows. Call them from your own Prefect code, with the path of a `gramline.toml`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, ParamSpec

import msgspec

from gramline.core.files import sweep_scratch
from gramline.core.telemetry import without_telemetry
from gramline.flows import stages
from gramline.flows.outcome import Outcome
from gramline.flows.run import Run
from gramline.workspace.checks import open_workspace

with without_telemetry():
    from prefect import Flow
    from prefect.runtime import flow_run


P = ParamSpec("P")


class _Flow(Flow[P, Outcome]):
    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Prefect would import all of FastAPI to encode a path and two numbers."""
        return dict(msgspec.to_builtins(parameters, enc_hook=str))


def _flow(function: Callable[P, Outcome]) -> Flow[P, Outcome]:
    return _Flow(function, name=f"gramline-{function.__name__}", persist_result=False)


@_flow
def update(project: str, quiet: float = 0, scheduled: bool = True) -> Outcome:
    """Does whatever is out of date. Files must have been unchanged for `quiet` seconds.

    Nobody watches a `scheduled` run, so it is recorded even if it did nothing but refuse files.
    """
    with _running(project, "update", scheduled) as run:
        config = run.config
        _each(run, "ingest", config.corpora, partial(stages.take_in, quiet=quiet))
        # New batches meet the promoted model before any model is trained on them.
        _each(run, "monitor", config.monitors, stages.watch)
        for name in run.workspace.training_order:
            _each(run, "train", [name], stages.retrain)
            # A model's first version can judge other corpora before the next model trains on them.
            watching = [own for own, monitor in config.monitors.items() if monitor.model == name]
            _each(run, "monitor", watching, stages.watch)
        _use_models(run)
        _each(run, "draw", config.models, stages.illustrate)
        _each(run, "entropy", config.corpora, stages.describe)
        if scheduled and not run.outcome.steps:
            run.note("nothing to do")  # The record tells a quiet project from a dead scheduler.
    return run.outcome.checked()


@_flow
def arrivals(project: str, quiet: float = 0) -> Outcome:
    """Ingests, monitors, scores and exports new files, and trains nothing."""
    with _running(project, "arrivals") as run:
        _each(run, "ingest", run.config.corpora, partial(stages.take_in, quiet=quiet))
        _each(run, "monitor", run.config.monitors, stages.watch)
        _use_models(run)
    return run.outcome.checked()


def _use_models(run: Run) -> None:
    stages.announce_alerts(run)
    _each(run, "score", run.config.models, stages.score_corpora)
    _each(run, "buckets", run.config.models, stages.freeze_buckets)
    _each(run, "export", run.config.exports, stages.write_out)


def _each(run: Run, step: str, targets: Iterable[str], stage: Callable[[Run, str], None]) -> None:
    for target in targets:
        with run.attempt(step, target):
            stage(run, target)


@contextmanager
def _running(project: str, name: str, scheduled: bool = True) -> Iterator[Run]:
    """Runs alone on the store, and ends with the report."""
    workspace = open_workspace(project)
    before = workspace.store.read()
    with workspace.limited(), workspace.store.exclusively():
        sweep_scratch()
        with ExitStack() as resources:
            run = Run(workspace, name, str(flow_run.id), resources)
            yield run
        if scheduled or run.outcome.exit_status != 2 or run.ledger is not before:
            stages.conclude(run)
        workspace.objects.trim_cache(set(run.ledger.files()))
