"""Where a step's work runs. This is the flow's own machine, and a cluster takes its place."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from gramline.models.dataset import Host
from gramline.storage.readers import Source
from gramline.workspace.store import ProjectStore

J = TypeVar("J")
R = TypeVar("R")


class Workers:
    """Workers write files and return records. Only the flow commits, so work can be done twice."""

    def __init__(self, store: ProjectStore) -> None:
        self.store = store
        self.step = "", ""  # The name and the title of the step that is running.

    @property
    def count(self) -> int:
        return 1

    @property
    def host(self) -> Host | None:
        """Where a kind's E-steps run, if not here."""
        return None

    def map(self, function: Callable[[ProjectStore, J], R], jobs: Sequence[J]) -> Iterator[R]:
        """The result of each job, in order."""
        return (function(self.store, job) for job in jobs)

    def that_see(self, files: Sequence[Source]) -> "Workers":
        """Workers that can read these files."""
        return self
