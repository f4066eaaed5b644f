"""Runs tasks and E-steps on Dask. Only references travel; the data goes through the store."""

import inspect
import logging
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gramline.core.arrays import Arrays, frozen
from gramline.core.errors import GramlineError, InputError
from gramline.core.limits import limits
from gramline.flows.server import drain
from gramline.models.common.shards import Shards, ShardStep
from gramline.storage.landing import sides_of
from gramline.storage.locations import is_url
from gramline.storage.readers import ReadOptions, Source
from gramline.storage.readers.listing import matches
from gramline.tasks.step import Task
from gramline.workspace.datasets import forgotten_rows
from gramline.workspace.files import Files
from gramline.workspace.workspace import Workspace

R = TypeVar("R")
CONNECT_SECONDS = 10
WORKER_SECONDS = 120


@contextmanager
def connect(workspace: Workspace) -> Iterator["Cluster"]:
    try:
        from distributed import LocalCluster
        from prefect_dask.task_runners import DaskTaskRunner
    except ImportError:
        raise InputError("cluster needs Dask. Install Gramline with its `cluster` extra.") from None

    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    address = workspace.config.top.cluster
    with ExitStack() as stack:
        if address == "local":
            local = LocalCluster(  # type: ignore[no-untyped-call]
                n_workers=limits().threads,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
            address = stack.enter_context(local).scheduler_address
        try:
            runner = DaskTaskRunner(address=address, client_kwargs={"timeout": CONNECT_SECONDS})
            stack.enter_context(runner)
            runner.client.wait_for_workers(1, WORKER_SECONDS)
        except (OSError, ValueError) as error:
            raise GramlineError(
                f"The Dask cluster at {address} has no worker to offer: {error}"
            ) from None
        cluster = Cluster(workspace, runner)
        stack.callback(cluster.tidy)
        yield cluster


class Cluster:
    def __init__(self, workspace: Workspace, runner: Any) -> None:
        self.workspace, self._runner, self.client = workspace, runner, runner.client
        self.workers: int = max(sum(self.client.nthreads().values()), 1)
        self.host = _Host(self)
        self.temporary: list[str] = []  # Keys of shards, which no commit names.
        if not is_url(workspace.objects.location):
            marker = workspace.objects.home
            if not all(self.client.run(marker.is_dir).values()):
                raise InputError(
                    f"The workers cannot see {marker}. Put the store on S3 or a shared disk."
                )

    def sees(self, files: Sequence[Source]) -> bool:
        """Whether every worker can read the files: in an object store, or on a shared disk."""
        local = [side for file in files for side in sides_of(file) if not is_url(side.location)]
        return not local or all(self.client.run(_has_files, local).values())

    def map(self, task: Task[Any, R], jobs: Sequence[Any]) -> Iterator[R]:
        name = list(inspect.signature(task.fn).parameters)[1]
        futures = [
            self._runner.submit(task, {"workspace": self.workspace, name: job}) for job in jobs
        ]
        return (future.result() for future in futures)

    def tidy(self) -> None:
        """Workers send their last task states, and drop cached files that the store has let go."""
        self.workspace.objects.delete(self.temporary)
        needed = set(self.workspace.store.read().files())
        self.client.run(_tidy_worker, self.workspace, needed, on_error="ignore")


def _has_files(files: list[Source]) -> bool:
    found = (matches(file.location, Path()) for file in files)
    return all(
        [own.stamp for own in same] == [f.stamp] for f, same in zip(files, found, strict=True)
    )


def _tidy_worker(workspace: Workspace, needed: set[str]) -> None:
    import threading

    # Inside the worker's event loop, draining would only be scheduled.
    thread = threading.Thread(target=drain)
    thread.start()
    thread.join()
    workspace.objects.trim_cache(needed)


class _Host(Files):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(ReadOptions(), forgotten_rows(cluster.workspace))
        self._cluster = cluster

    def shards(self) -> Shards:
        return _ClusterShards(self._cluster)


class _ClusterShards(Shards):
    """Each shard keeps to one worker, which caches it. Results add up in the same order as here."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__()
        self._cluster = cluster
        self._keys: list[str] = []

    def map(self, step: ShardStep, parameters: Arrays) -> Iterator[Arrays]:
        cluster = self._cluster
        if len(self) < 2:
            yield from super().map(step, parameters)
            return
        self._keys += [self._send(self[index]) for index in range(len(self._keys), len(self))]
        shared, workers = self._send(parameters), sorted(cluster.client.nthreads())
        pending: deque[Any] = deque()
        for index, key in enumerate(self._keys):
            place = workers and {
                "workers": [workers[index % len(workers)]],
                "allow_other_workers": True,
            }
            work = (_run_step, cluster.workspace, step, key, shared)
            pending.append(cluster.client.submit(*work, pure=False, retries=2, **(place or {})))
            if len(pending) > 4 * cluster.workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
        cluster.workspace.objects.delete([cluster.temporary.pop(cluster.temporary.index(shared))])

    def _send(self, arrays: Arrays) -> str:
        with self._cluster.workspace.objects.adding("shards", ".npz") as (key, path):
            np.savez(path, allow_pickle=False, **arrays)
        self._cluster.temporary.append(key)
        return key


def _run_step(workspace: Workspace, step: ShardStep, shard: str, parameters: str) -> Arrays:
    with workspace.limited():
        return step(_arrays(workspace, shard), _parameters(workspace, parameters))


def _arrays(workspace: Workspace, key: str) -> Arrays:
    with np.load(workspace.objects.path(key), allow_pickle=False) as file:
        return {name: frozen(array) for name, array in file.items()}


_parameters = lru_cache(maxsize=1)(_arrays)
