"""The Prefect task that every step is."""

import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from gramline.core.errors import InputError
from gramline.core.telemetry import without_telemetry
from gramline.storage.store.ledger import Change, Ledger
from gramline.storage.store.store import Conflict
from gramline.workspace.workspace import Workspace

with without_telemetry():
    from prefect import Task, task
    from prefect.cache_policies import NO_CACHE

__all__ = ["Task", "commit", "step"]

P = ParamSpec("P")
R = TypeVar("R")
RETRY_SECONDS = [1.0, 4.0]


def step(function: Callable[Concatenate[Workspace, P], R]) -> Task[Concatenate[Workspace, P], R]:
    """The store remembers what is done, so Prefect neither hashes arguments nor keeps results."""

    @functools.wraps(function)
    def within_limits(workspace: Workspace, *arguments: P.args, **keywords: P.kwargs) -> R:
        with workspace.limited():
            return function(workspace, *arguments, **keywords)

    decorate = task(
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_may_pass,
    )
    return decorate(within_limits)


def _may_pass(task: Any, run: Any, state: Any) -> bool:
    return not isinstance(state.data, InputError | Conflict)


def commit(
    workspace: Workspace, seen: Ledger, decide: Change | Callable[[Ledger], Change | None]
) -> Ledger:
    """Commits a step's work, unless rows were forgotten since it read the ledger as `seen`."""

    def guarded(ledger: Ledger) -> Change | None:
        if ledger.counters.get("forgets") != seen.counters.get("forgets"):
            raise Conflict("Rows were forgotten while this step ran. The next run redoes it.")
        return decide if isinstance(decide, Change) else decide(ledger)

    return workspace.store.commit(guarded)
