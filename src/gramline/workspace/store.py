"""A project's store, as steps and commands use it: with its rows and its models."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa

from gramline.core.batches import rebatch
from gramline.core.errors import InputError, unknown
from gramline.models import saved
from gramline.models.contract import Model
from gramline.models.loading import open_model
from gramline.storage.store.checksums import sealed_size
from gramline.storage.store.ledger import Change, Ledger, Version
from gramline.storage.store.parts import EVERY_ROW, Range, read_views
from gramline.storage.store.store import Conflict, Store
from gramline.storage.store.views import View

MODELS_KEPT_OPEN = 3


class ProjectStore(Store):
    """It pickles as its location, so a worker opens it for itself."""

    def __init__(self, location: str) -> None:
        super().__init__(location)
        self.objects.is_whole_model = _loads
        self._open_folder = lru_cache(MODELS_KEPT_OPEN)(self._load)
        self.outside_model = lru_cache(MODELS_KEPT_OPEN)(open_model)

    def __reduce__(self) -> tuple[Any, ...]:
        return _opened_on_worker, (self.objects.location, id(self))

    def commit_work(
        self, snapshot: Ledger, decide: Change | Callable[[Ledger], Change | None]
    ) -> Ledger:
        """Commits a step's work, unless rows were forgotten since it read the ledger."""

        def guarded(ledger: Ledger) -> Change | None:
            if ledger.forget_requests != snapshot.forget_requests:
                raise Conflict("Rows were forgotten while this step ran. The next run redoes it.")
            return decide if isinstance(decide, Change) else decide(ledger)

        return self.commit(guarded)

    def check_listing(self) -> None:
        """The name of a model of format 1 does not give its size, so a promoted one is opened."""
        super().check_listing()
        ledger = self.read()
        for version in filter(None, map(ledger.current, ledger.promotion_states)):
            if version.folder and sealed_size(version.folder) is None:
                self.objects.path(version.folder)

    def rows(self, views: Iterable[View], rows: Range = EVERY_ROW) -> Iterator[pa.RecordBatch]:
        """The rows with their origins. Small parts are joined into batches of a useful size."""
        batches = read_views(self.objects, views, rows, origins=True)
        for _, alike in groupby(batches, lambda batch: batch.schema):
            yield from rebatch(alike)

    def held_out(self, views: Iterable[View], *versions: Version) -> Iterator[pa.RecordBatch]:
        """The rows that none of the versions trained or tuned on, with their origins."""
        return self.rows(views, held_out_range(*versions))

    def model(self, version: Version) -> Model[Any]:
        if version.folder is None:
            raise InputError(f"{version.key} has been freed by gc, or was lost to damage.")
        return self._open_folder(version.folder, *version.shared)

    def _load(self, *folders: str) -> Model[Any]:
        """The model in the first folder. It shares the others, so they are fetched too."""
        paths = [self.objects.unchecked_path(folder) for folder in folders]
        with suppress(InputError):  # Loading checks the model's own checksums.
            return saved.load(paths[0])
        for folder in folders:
            self.objects.path(folder)  # It fetches a damaged copy again, or raises.
        return saved.load(paths[0])


def _loads(folder: Path) -> bool:
    """Whether a saved model is whole."""
    try:
        saved.load(folder)
    except InputError as error:
        # A kind that is not installed, or too few file handles, is no fault of the files.
        is_damage = re.search("is damaged|is not a saved model|in model format", str(error))
        is_system_fault = re.search(r"\[Errno (?!2\]|5\])", str(error))  # Not ENOENT or EIO.
        if not is_damage or is_system_fault:
            raise
        return False
    return True


@lru_cache(maxsize=1)
def _opened_on_worker(location: str, run: int) -> ProjectStore:
    """The tasks of one run share a store, and so its loaded models. `run` only keys the cache."""
    return ProjectStore(location)


def held_out_range(*versions: Version) -> Range:
    return 1 - min(version.test_share for version in versions), 1.0


def find_version(ledger: Ledger, models: Iterable[str], reference: str) -> Version:
    """The version that `name@number` names, or the promoted one of `name`."""
    name, _, number = reference.partition("@")
    versions = ledger.versions_of(name)
    if not versions and name not in models:
        raise unknown("model", name, models)
    if number:
        version = ledger.versions.get(f"{name}@{number.removeprefix('v')}")
        if version is None:
            latest = len(versions) or "none"
            raise InputError(f"There is no {reference}. The latest version is {latest}.")
    elif (version := ledger.current(name)) is None:
        raise InputError(f"{name} has no promoted version yet. Use `gramline run`.")
    return version
