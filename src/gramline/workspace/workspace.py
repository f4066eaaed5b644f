"""A project's checked settings and its store: the one reference that every step is given."""

import pickle
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property, lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import groupby
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from gramline.core.batches import rebatch
from gramline.core.errors import InputError, check_known, unknown
from gramline.core.files import remove
from gramline.core.limits import limited
from gramline.core.settings import Settings
from gramline.models import saved
from gramline.models.contract import Model, Params
from gramline.models.loading import open_model
from gramline.models.registry import kind_of
from gramline.models.roles import Columns, parse_columns
from gramline.storage.readers import ReadOptions
from gramline.storage.store.ledger import Ledger, Version
from gramline.storage.store.parts import EVERY_ROW, Range, read_views
from gramline.storage.store.store import Store
from gramline.storage.store.views import View, batches_of, views_of
from gramline.workspace.config import Config, Window, as_list
from gramline.workspace.sql import corpus_sql, models_named

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

CORPUS_ROLES = ("text", "source", "target", "links", "label", "features", "image", "id")


class Workspace:
    """It pickles as its settings alone, so a worker opens the store for itself."""

    def __init__(self, config: Config, on_worker: bool = False) -> None:
        self.config = config
        self.store = Store(config.locate(config.top.store))
        self.objects = self.store.objects
        self._on_worker = on_worker
        self.load = lru_cache(maxsize=3)(self._load)
        self.open_model = lru_cache(maxsize=3)(open_model)  # For those outside the project.

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_worker, (pickle.dumps(self.config),)

    def limited(self) -> AbstractContextManager[None]:
        """A worker runs one task on each of its threads, so a task there has one."""
        return limited(1 if self._on_worker else self.config.top.threads, self.config.top.memory)

    # Settings

    def kind(self, name: str) -> type[Model[Any]]:
        return kind_of(self.config.models[name].kind)

    def params(self, name: str) -> Params:
        params_type = self.kind(name).params_type
        values = dict(self.config.extras[f"models.{name}"])
        for key, setting in params_type.describe().items():
            if setting.is_file and isinstance(values.get(key), str):
                values[key] = self.config.locate(values[key])
        _check_keys(values, params_type, self.config.models[name])
        return params_type.parse(values)

    def reading(self, corpus: str) -> ReadOptions:
        values = self.config.extras[f"corpora.{corpus}"]
        _check_keys(values, ReadOptions, self.config.corpora[corpus])
        return ReadOptions.parse(values)

    def columns(self, name: str, corpus: str) -> Columns:
        """The columns that a model reads from a corpus, by role."""
        spec = self.config.models[name]
        own = spec.columns if corpus == spec.corpus else {}
        return parse_columns(self.config.corpora[corpus].columns | own)

    def window(self, name: str) -> Window | None:
        """A model's own window, or else its corpus's."""
        spec = self.config.models[name]
        return spec.window or (self.config.corpora[spec.corpus].window if spec.corpus else None)

    def scored_corpora(self, name: str) -> list[str]:
        """The corpora whose rows need this model's scores."""
        config = self.config
        wanted = set(as_list(config.models[name].score))
        for other, spec in config.models.items():
            if spec.buckets and name in (other, *models_named(config, [spec.buckets.by])):
                wanted.add(spec.buckets.on or spec.corpus or "")
        for export in config.exports.values():
            named = models_named(config, [*as_list(export.where), export.rank])
            groups = [b.by for other in named if (b := config.models[other].buckets)]
            if name in (*named, *models_named(config, groups)):
                wanted.add(export.corpus)
        return [corpus for corpus in config.corpora if corpus in wanted]

    def readers_of(self, corpus: str) -> list[str]:
        """The models that read a corpus for any purpose."""
        watching = {m.model for m in self.config.monitors.values() if m.corpus == corpus}
        return [
            name
            for name, spec in self.config.models.items()
            if corpus in (spec.corpus, spec.gate.corpus, *as_list(spec.evaluate_on))
            or corpus in self.scored_corpora(name)
            or name in watching
        ]

    def used_models(self, name: str) -> dict[str, str]:
        """Of the models that one uses, those of this project: `name` or `name@version`, by role."""
        uses = self.config.models[name].uses
        return {r: used for r, used in uses.items() if used.partition("@")[0] in self.config.models}

    @cached_property
    def training_order(self) -> list[str]:
        needs = {
            name: [used for used in self.used_models(name).values() if "@" not in used]
            for name in self.config.models
        }
        try:
            return list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            raise InputError(f"Models use each other: {', '.join(error.args[1])}.") from None

    # The store

    def views(self, ledger: Ledger, corpus: str, window: Window | None = None) -> list[View]:
        return views_of(ledger, batches_of(ledger, corpus, window), self.config.corpora[corpus])

    def select(
        self,
        connection: "DuckDBPyConnection",
        ledger: Ledger,
        corpus: str,
        views: list[View],
        models: list[str],
    ) -> str:
        """An SQL query for the views' rows, with the scores of `models`."""
        return corpus_sql(connection, self.objects, ledger, self.config, corpus, views, models)

    def training_views(self, ledger: Ledger, name: str) -> list[View]:
        """The views of a model's corpus that lie within its window."""
        corpus = self.config.models[name].corpus
        return self.views(ledger, corpus, self.window(name)) if corpus else []

    def test_share(self, name: str) -> float:
        corpus = self.config.models[name].corpus
        return self.config.corpora[corpus].split.shares()[2] if corpus else 0.0

    def held_out(self, views: Iterable[View], *versions: Version) -> Iterator[pa.RecordBatch]:
        """The rows that none of the versions trained or tuned on, with their origins."""
        return self.rows(views, (1 - min(version.test_share for version in versions), 1.0))

    def rows(self, views: Iterable[View], rows: Range = EVERY_ROW) -> Iterator[pa.RecordBatch]:
        """The rows with their origins. Small parts are joined into batches of a useful size."""
        batches = read_views(self.objects, views, rows, origins=True)
        for _, alike in groupby(batches, lambda batch: batch.schema):
            yield from rebatch(alike)

    def model(self, version: Version) -> Model[Any]:
        if version.folder is None:
            raise InputError(f"{version.key} has been freed by gc.")
        return self.load(version.folder)

    def _load(self, folder: str) -> Model[Any]:
        try:
            return saved.load(self.objects.path(folder))
        except InputError:
            if "://" not in self.objects.location:
                raise
            remove(self.objects.path(folder))  # The cached copy failed its checksums.
            return saved.load(self.objects.path(folder))


@lru_cache(maxsize=1)
def _on_worker(settings: bytes) -> Workspace:
    """The tasks of a run share one workspace, and so its loaded models."""
    return Workspace(pickle.loads(settings), on_worker=True)


def find_version(ledger: Ledger, config: Config, reference: str) -> Version:
    """The version that `name@number` names, or the promoted one of `name`."""
    name, _, number = reference.partition("@")
    if name not in config.models and not ledger.versions_of(name):
        raise unknown("model", name, config.models)
    if number:
        version = ledger.versions.get(f"{name}@{number.removeprefix('v')}")
        if version is None:
            count = len(ledger.versions_of(name))
            raise InputError(f"There is no {reference}. The latest version is {count or 'none'}.")
    elif (version := ledger.current(name)) is None:
        raise InputError(f"{name} has no promoted version yet. Use `gramline run`.")
    return version


def _check_keys(values: Iterable[str], settings: type[Settings], section: Settings) -> None:
    names = [key.replace("-", "_") for key in values]
    check_known("key", names, [*settings.describe(), *section.describe()])
