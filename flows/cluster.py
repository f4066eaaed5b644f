"""Runs tasks and E-steps on Dask. Only references travel; the data goes through the store."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gramline.core.arrays import Arrays, frozen
from gramline.core.errors import GramlineError, InputError
from gramline.core.limits import PREFECT_BYTES, limited, memory_per_worker, processes
from gramline.flows.prefect_tasks import task_for
from gramline.flows.server import drain
from gramline.models.common.shards import Shards, ShardStep
from gramline.models.dataset import Host
from gramline.storage.landing import sides_of
from gramline.storage.locations import is_url
from gramline.storage.readers import ReadOptions, Source
from gramline.storage.readers.listing import matches
from gramline.workspace.config import Top
from gramline.workspace.datasets import forgotten_rows
from gramline.workspace.files import Files
from gramline.workspace.store import ProjectStore
from gramline.workspace.workers import Workers

J = TypeVar("J")
R = TypeVar("R")
CONNECT_SECONDS = 10
WORKER_SECONDS = 120  # How long to wait for a first worker.
SHARDS_AHEAD = 4  # How many shards are queued for each worker.


class Cluster(Workers):
    """Workers on Dask. It connects, or starts a local cluster, only when a step first needs it."""

    def __init__(self, store: ProjectStore, settings: Top, resources: ExitStack) -> None:
        super().__init__(store)
        self._address, self._resources = settings.cluster, resources
        is_local = settings.cluster == "local"
        self.memory = settings.memory or (memory_per_worker() if is_local else None)
        self.tasks = 0  # How many Prefect tasks it has submitted.
        self.temporary: list[str] = []  # The keys of shards. `_tidy` deletes them.

    @cached_property
    def _runner(self) -> Any:
        try:
            from prefect_dask.task_runners import DaskTaskRunner
        except ImportError:
            raise InputError(
                "cluster needs Dask. Install Gramline with its `cluster` extra."
            ) from None
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        address = self._start_locally() if self._address == "local" else self._address
        try:
            runner = DaskTaskRunner(address=address, client_kwargs={"timeout": CONNECT_SECONDS})
            self._resources.enter_context(runner)
            runner.client.wait_for_workers(1, WORKER_SECONDS)
        except (OSError, ValueError) as error:
            raise GramlineError(
                f"The Dask cluster at {address} has no worker to offer: {error}"
            ) from None
        home = self.store.objects.home
        if not self.store.objects.is_remote and not all(runner.client.run(home.is_dir).values()):
            raise InputError(
                f"The workers cannot see {home}. Put the store on S3 or a shared disk."
            )
        self._resources.callback(self._tidy)
        return runner

    def _start_locally(self) -> str:
        from distributed import LocalCluster

        local = LocalCluster(  # type: ignore[no-untyped-call]
            n_workers=processes(),
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        )
        return str(self._resources.enter_context(local).scheduler_address)

    @property
    def client(self) -> Any:
        return self._runner.client

    @cached_property
    def count(self) -> int:
        return max(int(sum(self.client.nthreads().values())), 1)

    @property
    def host(self) -> Host:
        return _Host(self)

    def that_see(self, files: Sequence[Source]) -> Workers:
        """Files in an object store or on a shared disk are read by the cluster, and others here."""
        local = [side for file in files for side in sides_of(file) if not is_url(side.location)]
        if files and (not local or all(self.client.run(_has_files, local).values())):
            return self
        return Workers(self.store)

    def map(self, function: Callable[[ProjectStore, J], R], jobs: Sequence[J]) -> Iterator[R]:
        name, title = self.step
        self.tasks += len(jobs)
        futures = [
            self._runner.submit(
                task_for(name, f"{title}, {number} of {len(jobs)}"),
                {"function": partial(_on_worker, self.memory, function, self.store, job)},
            )
            for number, job in enumerate(jobs, 1)
        ]
        return (future.result() for future in futures)

    def _tidy(self) -> None:
        """Workers send their last task states, and drop cached files that the store has let go."""
        self.store.objects.delete(self.temporary)
        needed = set(self.store.read().files())
        self.client.run(_tidy_worker, self.store, needed, on_error="ignore")


def _on_worker(memory: str | int | None, function: Callable[..., R], *arguments: Any) -> R:
    """A worker runs one task on each of its threads, so a task there has one."""
    with limited(threads=1, memory=memory, reserved=PREFECT_BYTES):
        return function(*arguments)


def _has_files(files: list[Source]) -> bool:
    """Whether this machine sees each file just as the flow's machine listed it."""
    for file in files:
        if [match.stamp for match in matches(file.location, Path())] != [file.stamp]:
            return False
    return True


def _tidy_worker(store: ProjectStore, needed: set[str]) -> None:
    # Called on the worker's event loop, `drain` would return before anything was sent.
    thread = threading.Thread(target=drain)
    thread.start()
    thread.join()
    store.objects.trim_cache(needed)


class _Host(Files):
    """What a kind in training uses to spread its E-steps over the cluster."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(ReadOptions(), forgotten_rows(cluster.store))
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
        parameters_key = self._send(parameters)
        workers = sorted(cluster.client.nthreads())
        pending: deque[Any] = deque()
        for index, key in enumerate(self._keys):
            work = (_on_worker, cluster.memory, _run_step, cluster.store, step, key, parameters_key)
            options: dict[str, Any] = {"pure": False, "retries": 2}
            if workers:
                options |= {"workers": [workers[index % len(workers)]], "allow_other_workers": True}
            pending.append(cluster.client.submit(*work, **options))
            if len(pending) > SHARDS_AHEAD * cluster.count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
        cluster.temporary.remove(parameters_key)
        cluster.store.objects.delete([parameters_key])

    def _send(self, arrays: Arrays) -> str:
        with self._cluster.store.objects.adding("shards", ".npz") as new:
            np.savez(new.path, allow_pickle=False, **arrays)
        self._cluster.temporary.append(new.key)
        return new.key


def _run_step(store: ProjectStore, step: ShardStep, shard: str, parameters: str) -> Arrays:
    return step(_arrays(store, shard), _parameters(store, parameters))


def _arrays(store: ProjectStore, key: str) -> Arrays:
    with np.load(store.objects.path(key), allow_pickle=False) as file:
        return {name: frozen(array) for name, array in file.items()}


_parameters = lru_cache(maxsize=1)(_arrays)  # All the shards of one E-step have the same.
