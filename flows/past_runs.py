"""Tells Prefect what it could not see: jobs done before it had started, and runs that died."""

import logging
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from uuid import UUID, uuid4

from gramline.core.telemetry import without_telemetry
from gramline.flows.head_start import EarlyJob
from gramline.flows.outcome import state_name
from gramline.flows.prefect_tasks import PrefectTasks
from gramline.flows.run import cause_of, title_of
from gramline.storage.store.journal import interrupted_runs, note_prefect_told
from gramline.storage.store.store import Store
from gramline.workspace.redaction import without_row_text

with without_telemetry():
    from prefect import State, get_client
    from prefect.client.schemas.actions import LogCreate
    from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
    from prefect.client.schemas.objects import TaskRun, TaskRunResult
    from prefect.exceptions import ObjectNotFound
    from prefect.logging.handlers import APILogWorker
    from prefect.states import Completed, Crashed, Failed, Running
    from prefect.utilities.engine import emit_task_run_state_change_event


def show_early_jobs(jobs: list[EarlyJob], flow_run: UUID, tasks: PrefectTasks) -> None:
    """Sends the events and logs that each job would have sent as a task."""
    for job in jobs:
        id = uuid4()
        upstream = [state.state_details.task_run_id for state in tasks.upstream(job.step)]
        task_run = TaskRun(
            id=id,
            name=title_of(job.step),
            flow_run_id=flow_run,
            task_key=job.step.name,
            dynamic_key=str(id),
            task_inputs={"wait_for": [TaskRunResult(id=task) for task in upstream]},
            expected_start_time=_moment(job.started),
            start_time=_moment(job.started),
            run_count=1,
            flow_run_run_count=1,
        )
        running: State[Any] = Running(timestamp=_moment(job.started))
        final = _final_state(job)
        final.state_details.task_run_id = id
        event = emit_task_run_state_change_event(task_run, None, running)
        task_run.end_time = _moment(job.ended)
        task_run.total_run_time = final.timestamp - running.timestamp
        emit_task_run_state_change_event(task_run, running, final, follows=event)
        tasks.add(job.step, final)
        for seconds, message in job.messages:
            log = LogCreate(
                name="prefect.task_runs",
                level=logging.INFO,
                message=without_row_text(message),
                timestamp=_moment(seconds),
                flow_run_id=flow_run,
                task_run_id=id,
            )
            APILogWorker.instance().send(log.model_dump(mode="json"))


def _moment(seconds: float) -> Any:
    return datetime.fromtimestamp(seconds, UTC)


def _final_state(job: EarlyJob) -> State[Any]:
    result, ended = job.result, _moment(job.ended)
    if isinstance(result, Exception):
        return Failed(timestamp=ended, message=without_row_text(cause_of(result)))
    # Prefect asks for the data of each task that a later one waits for.
    return Completed(timestamp=ended, name=state_name(result.decisions, result.alerts), data=True)


def end_interrupted_runs(store: Store) -> None:
    """Marks them and their unfinished tasks as crashed, if this server knows them."""
    for run in interrupted_runs(store):
        id, message = UUID(run), "It was interrupted."
        with get_client(sync_client=True) as client, suppress(ObjectNotFound):
            this_run = FlowRunFilter(id=FlowRunFilterId(any_=[id]))
            for task in client.read_task_runs(flow_run_filter=this_run):
                if not (task.state and task.state.is_final()):
                    client.set_task_run_state(task.id, Crashed(message=message), force=True)
            state = client.read_flow_run(id).state
            if not (state and state.is_final()):
                client.set_flow_run_state(id, Crashed(message=message), force=True)
        note_prefect_told(store, run)
