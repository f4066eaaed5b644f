"""How work appears in Prefect: named tasks, their logs, and errors that quote no row."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from gramline.core.progress import listener
from gramline.core.telemetry import without_telemetry
from gramline.flows.outcome import state_name
from gramline.flows.run import cause_of, is_transient, title_of
from gramline.flows.steps import AnyStep
from gramline.tasks.step import EVERYTHING, Done
from gramline.workspace.redaction import without_row_text

with without_telemetry():
    from prefect import State, Task
    from prefect.cache_policies import NO_CACHE
    from prefect.logging import get_run_logger
    from prefect.states import Completed

R = TypeVar("R")
RETRY_SECONDS = [1.0, 4.0]


class StepError(Exception):
    """What Prefect sees of an error. It quotes no row, as `forget` cannot reach its database."""

    original: Exception


def unwrapped(error: Exception) -> Exception:
    return error.original if isinstance(error, StepError) else error


@contextmanager
def logged() -> Iterator[None]:
    """Sends Gramline's messages to the log of the current flow or task run as well."""
    logger = get_run_logger()
    token = listener.set(lambda message: logger.info("%s", without_row_text(message)))
    try:
        yield
    finally:
        listener.reset(token)


class LocalWork(Generic[R]):
    """A function that stays on this machine.

    Prefect sends a task's arguments along with each task that it submits to a cluster. A step holds
    the connection to that cluster, which cannot travel, so only a placeholder does.
    """

    def __init__(self, function: Callable[[], R]) -> None:
        self._function = function

    def __call__(self) -> R:
        return self._function()

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, ("work on the flow's machine",)


def _work(function: Callable[[], R]) -> R:
    try:
        with logged():
            return function()
    except Exception as error:
        original = unwrapped(error)
    # Raised inside `except`, it would have the original, and its text, as `__context__`.
    wrapper = StepError(without_row_text(cause_of(original)))
    wrapper.original = original
    raise wrapper


def _is_transient(task: Any, run: Any, state: Any) -> bool:
    return is_transient(unwrapped(state.data))


def task_for(step: str, run_name: str) -> Task[[Callable[[], Any]], Any]:
    """A task that calls its argument. It keeps no result, as the store remembers what is done."""
    return Task(
        _work,
        name=step,
        task_run_name=run_name.replace("{", "{{").replace("}", "}}"),
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_is_transient,
    )


class PrefectTasks:
    """Does each job as a task, which follows the tasks that changed what it reads."""

    def __init__(self) -> None:
        self.count = 0
        # For Prefect's graph: the last task to change each thing, and the tasks that none follows.
        self._changers: dict[str, State[Any]] = {}
        self._loose_ends: list[State[Any]] = []

    def do(self, step: AnyStep, work: Callable[[], Done]) -> Done:
        results = []

        def work_and_name_state() -> State[Any]:
            done = work()
            results.append(done)
            return Completed(name=state_name(done.decisions, done.alerts))

        task, upstream = task_for(step.name, title_of(step)), self.upstream(step)
        state = task(LocalWork(work_and_name_state), wait_for=upstream, return_state=True)
        self.add(step, state)
        if not state.is_completed():
            try:
                state.result()
            except StepError as error:
                raise error.original from None
        return results[-1]

    def upstream(self, step: AnyStep) -> list[Any]:
        """The states of the tasks that a task of this step follows in Prefect's graph."""
        reads = {*step.reads(), step.changes()}
        states = [state for name, state in self._changers.items() if name in reads]
        if EVERYTHING in reads:
            states += self._loose_ends
        followed = set(map(id, states))
        self._loose_ends = [state for state in self._loose_ends if id(state) not in followed]
        return states

    def add(self, step: AnyStep, state: State[Any]) -> None:
        """Notes how a task ended."""
        self.count += 1
        if state.is_completed():
            self._loose_ends.append(state)
            if changed := step.changes():
                self._changers[changed] = state
