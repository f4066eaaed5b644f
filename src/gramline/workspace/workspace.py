"""Opens a project: checks all of `gramline.toml` before any work starts, and finds the store."""

import os
import time
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, TypeVar

from gramline.cleaning.chain import Chain
from gramline.cleaning.contract import Context
from gramline.core.duck import identifier
from gramline.core.errors import InputError, check_known, unknown
from gramline.core.limits import PREFECT_BYTES, limited
from gramline.core.settings import Settings
from gramline.evaluation.drift.measures import MEASURES
from gramline.models import operations
from gramline.models.contract import Model
from gramline.models.registry import kind_of
from gramline.models.roles import Columns, Role, check_roles, parse_columns, text_columns
from gramline.storage.formats import format_of
from gramline.storage.readers import ReadOptions
from gramline.storage.store.ledger import Keying
from gramline.workspace.conditions import check_row_by_row, expressions_of, models_named
from gramline.workspace.config import Config, ModelSpec, MonitorSettings, as_list
from gramline.workspace.config_file import in_section, load_config
from gramline.workspace.export_places import manifest_location
from gramline.workspace.items import (
    ProjectCorpus,
    ProjectExport,
    ProjectModel,
    ProjectMonitor,
    with_group_models,
)
from gramline.workspace.row_keys import first_names
from gramline.workspace.store import ProjectStore

CORPUS_ROLES = (
    "text",
    "source",
    "target",
    "links",
    "label",
    "features",
    "image",
    "id",
    "html",
    "url",
    "language",
)
S = TypeVar("S", bound=Settings)


def open_workspace(
    path: str | os.PathLike[str], quiet: float = 0, earlier: ProjectStore | None = None
) -> "Workspace":
    """`earlier` is the store of a run that has ended, whose ledger is taken over if it can be."""
    workspace = Workspace(load_config(path), quiet)
    if earlier and earlier.objects.location == workspace.store.objects.location:
        workspace.store.resume(earlier)
    workspace.store.drop_erased_copies()
    return workspace


class Workspace:
    """Files are ingested once they have been unchanged for `quiet` seconds."""

    def __init__(self, config: Config, quiet: float = 0) -> None:
        self.config = config
        self.name = config.path.parent.name
        self._kinds = {}
        for name, spec in config.models.items():
            with self._section("models", name):
                self._kinds[name] = kind_of(spec.kind)
        self._chains = {}
        for name, corpus in config.corpora.items():
            with self._section("corpora", name):
                context = Context(config.path.parent, first_names(parse_columns(corpus.columns)))
                self._chains[name] = Chain(corpus.clean, context)
        self.corpora: dict[str, ProjectCorpus] = {}
        for name in config.corpora:
            with self._section("corpora", name):
                self.corpora[name] = self._corpus(name, quiet)
        self.models: dict[str, ProjectModel] = {}  # Each comes after those that it uses.
        for name in self._training_order():
            with self._section("models", name):
                self.models[name] = self._model(name)
        for model in self.models.values():
            self._link_buckets(model)
            if model.corpus:
                model.corpus.models.append(model)
        for linked in self.corpora.values():
            self._link_corpus(linked)
        self._assign_levels()
        self.exports: dict[str, ProjectExport] = {}
        for name in config.exports:
            with self._section("exports", name):
                self.exports[name] = self._export(name)
        self.monitors: dict[str, ProjectMonitor] = {}
        for name, settings in (self._default_monitors() | config.monitors).items():
            with self._section("monitors", name):
                self.monitors[name] = self._monitor(name, settings)
        for monitor in self.monitors.values():
            monitor.project_monitors = list(self.monitors)
        for name, model in self.models.items():
            model.scored = [c for c in self.corpora.values() if name in self._scorers(c.name)]
        self.store = ProjectStore(config.store_location)

    def limited(self) -> AbstractContextManager[None]:
        return limited(self.config.top.threads, self.config.top.memory, PREFECT_BYTES)

    def check_conditions(self) -> None:
        """Parses the exports' SQL. That needs DuckDB, so it waits until there is work to do."""
        for name, export in self.config.exports.items():
            with self._section("exports", name):
                for expression in filter(None, [*as_list(export.where), export.rank]):
                    check_row_by_row(expression)

    def _section(self, group: str, name: str) -> AbstractContextManager[None]:
        return in_section(self.config.path, f"{group}.{name}")

    def _parsed(self, kind: type[S], values: Mapping[str, Any], what: str = "setting") -> S:
        """Settings, with the files that they name taken from the project's folder."""
        files = {name for name, setting in kind.describe().items() if setting.is_file}
        located = {
            key: self.config.locate(value)
            for key, value in values.items()
            if key.replace("-", "_") in files and isinstance(value, str)
        }
        return kind.parse({**values, **located}, what)

    def _extras(self, kind: type[S], group: str, name: str, section: Settings) -> S:
        values = self.config.extras[f"{group}.{name}"]
        check_known("key", values, [*kind.describe(), *section.describe()])
        return self._parsed(kind, values)

    # Corpora

    def _corpus(self, name: str, quiet: float) -> ProjectCorpus:
        config, settings = self.config, self.config.corpora[name]
        columns = parse_columns(settings.columns)
        roles = [role for kind in self._kinds.values() for role in kind.roles]
        check_roles(columns, [*map(Role, CORPUS_ROLES), *roles])
        family = [other for other in config.corpora if name in self._line_of(other)]
        readers = {
            reader: columns | parse_columns(spec.columns if spec.corpus == name else {})
            for reader, spec in config.models.items()
            if any(self._reads(reader, member) for member in family)
        }
        keying = self._keying(columns, readers)
        string_roles = [Role("source"), Role("target")] if keying.pairs else [Role("text")]
        for reader in readers:
            string_roles += [
                role
                for role in self._kinds[reader].roles
                if not keying.pairs or role.name != "text"
            ]
        windows = [
            spec.window or config.corpora[spec.corpus].window
            for spec in config.models.values()
            if spec.corpus in family
        ]
        mapped = [item for mapping in (columns, *readers.values()) for item in mapping.items()]
        return ProjectCorpus(
            name=name,
            settings=settings,
            folder=config.path.parent,
            reading=self._extras(ReadOptions, "corpora", name, settings),
            keying=keying,
            string_columns=text_columns(string_roles, columns, *readers.values()),
            excluded=self._written_places(name),
            needs_dates=bool(settings.date or any(window and window.days for window in windows)),
            quiet=quiet,
            mapped_roles=[(role, names) for role, names in mapped if role != "features"],
            corpora=config.corpora,
            chain=self._chains[name] if settings.is_cleaned else None,
        )

    def _link_corpus(self, corpus: ProjectCorpus) -> None:
        chain = self._chains[corpus.name]
        corpus.upstream = self._named_corpus(corpus.settings.upstream)
        corpus.opened_models = [self.models[name] for name in chain.models if name in self.models]
        corpus.scoring_models = self.models_in(chain.expressions)

    def _assign_levels(self) -> None:
        """A corpus comes a level after what its rows are made from. A model is with its corpora."""
        needs: dict[ProjectCorpus | ProjectModel, list[ProjectCorpus | ProjectModel]] = {}
        for corpus in self.corpora.values():
            needs[corpus] = [*corpus.opened_models, *corpus.scoring_models]
            needs[corpus] += filter(None, [corpus.upstream])
            if "bucket" in " ".join(self._chains[corpus.name].expressions).lower():
                needs[corpus] += filter(None, (m.bucket_corpus for m in corpus.scoring_models))
        for model in self.models.values():
            used = [self.models[name] for name in model.used_models.values() if "@" not in name]
            needs[model] = [*used, *model.evaluated_on, *filter(None, [model.corpus, model.pinned])]
        try:
            for item in TopologicalSorter(needs).static_order():
                rise = 1 if isinstance(item, ProjectCorpus) else 0
                item.level = max((needed.level + rise for needed in needs[item]), default=0)
        except CycleError as error:
            circle = ", ".join(item.name for item in error.args[1])
            raise InputError(
                f"{self.config.path.name}: These need each other in a circle: {circle}. To choose "
                "rows by a model that is trained on them, add a corpus `from` the first."
            ) from None

    def _line_of(self, corpus: str) -> list[str]:
        """A corpus, and all that its rows have come through."""
        upstream = corpus in self.config.corpora and self.config.corpora[corpus].upstream
        return [corpus, *(self._line_of(upstream) if upstream else [])]

    def _keying(self, columns: Columns, readers: Mapping[str, Columns]) -> Keying:
        """A model's own columns count only as a last resort, or adding one would move every row."""
        roles = [(reader, role.name) for reader in readers for role in self._kinds[reader].roles]
        wanted = {role for _, role in roles}
        # An aligner that is wrongly pointed at plain text must not change what other models read.
        reads_plain_text = any(role == "text" and role not in readers[name] for name, role in roles)
        fallback: Columns = {}
        for mapping in readers.values():
            fallback = mapping | fallback
        return Keying(
            columns=columns,
            pairs="source" in columns or ("source" in wanted and not reads_plain_text),
            numbers="features" in wanted or not readers,
            fallback=fallback,
        )

    def _written_places(self, corpus: str) -> list[str]:
        config = self.config
        places = [f"{config.path}/", f"{config.store_location}/"]
        for export in config.exports.values():
            if corpus not in self._line_of(export.corpus):
                continue
            in_folder = ["part-", *(f"{key}=" for key in as_list(export.partition_by))]
            for place in filter(None, [export.to, export.dropped]):
                starts = [""] if format_of(place) else in_folder
                places += [f"{config.locate(place)}/{start}" for start in starts]
                places.append(manifest_location(config.path.parent, place) + "/")
        return places

    def _reads(self, model: str, corpus: str) -> bool:
        spec, monitors = self.config.models[model], self.config.monitors.values()
        return (
            corpus in (spec.corpus, spec.gate.corpus, *as_list(spec.evaluate_on))
            or model in self._scorers(corpus)
            or any((monitor.model, monitor.corpus) == (model, corpus) for monitor in monitors)
        )

    def _scorers(self, corpus: str) -> set[str]:
        """The models whose scores the corpus's rows need."""
        models = self.config.models
        wanted = {name for name, spec in models.items() if corpus in as_list(spec.score)}
        with_buckets = {
            name
            for name, spec in models.items()
            if spec.buckets and (spec.buckets.on or spec.corpus) == corpus
        }
        for export in self.config.exports.values():
            if export.corpus == corpus:
                with_buckets.update(models_named(models, expressions_of(export)))
        for name, other in self.config.corpora.items():
            if other.upstream == corpus:
                with_buckets.update(models_named(models, self._chains[name].expressions))
        groups = [buckets.by for name in with_buckets if (buckets := models[name].buckets)]
        return wanted | with_buckets | set(models_named(models, groups))

    def _named_corpus(self, name: str | None) -> ProjectCorpus | None:
        check_known("corpus", filter(None, [name]), self.corpora)
        return self.corpora[name] if name else None

    def _named_corpora(self, names: Iterable[str]) -> list[ProjectCorpus]:
        return list(filter(None, map(self._named_corpus, names)))

    # Models

    def _training_order(self) -> list[str]:
        models = self.config.models
        needs = {name: set(spec.uses.values()) & models.keys() for name, spec in models.items()}
        try:
            return list(TopologicalSorter({n: sorted(needs[n]) for n in needs}).static_order())
        except CycleError as error:
            circle = ", ".join(error.args[1])
            raise InputError(f"{self.config.path.name}: Models use each other: {circle}.") from None

    def _model(self, name: str) -> ProjectModel:
        config, spec, kind = self.config, self.config.models[name], self._kinds[name]
        params = self._extras(kind.params_type, "models", name, spec)
        operations.check_training(kind, params, spec.uses)
        check_roles(parse_columns(spec.columns), kind.roles)
        check_known("metric", filter(None, [spec.gate.metric]), [m.name for m in kind.metrics])
        self._named_corpora(as_list(spec.score))
        files, written = operations.named_files(params), config.extras[f"models.{name}"]
        if spec.corpus is None and not spec.uses and not files:
            raise InputError('Name the corpus to train on, with corpus = "NAME".')
        if spec.buckets and not (kind.ranking and (spec.buckets.on or spec.corpus)):
            cause = "a corpus as `on`" if kind.ranking else f"a score, which {spec.kind} lacks"
            raise InputError(f"buckets need {cause}.")
        inside = {
            r: used for r, used in spec.uses.items() if used.partition("@")[0] in config.models
        }
        paths = {r: config.locate(used) for r, used in spec.uses.items() if r not in inside}
        for role, path in paths.items():
            if not Path(path).exists():
                raise unknown("model or path", spec.uses[role], config.models)
        return ProjectModel(
            name=name,
            spec=spec,
            folder=config.path.parent,
            kind=kind,
            params=params,
            options=self._parsed(kind.options_type, _options_of(kind, spec), "option"),
            written_files={key: written[key] for key in files if key in written},
            corpus=self._named_corpus(spec.corpus),
            used_models=inside,
            used_paths=paths,
            evaluated_on=self._named_corpora(as_list(spec.evaluate_on)),
            pinned=self._named_corpus(spec.gate.corpus),
            bucket_corpus=self._named_corpus(spec.buckets.on or spec.corpus)
            if spec.buckets
            else None,
        )

    def _link_buckets(self, model: ProjectModel) -> None:
        if model.spec.buckets and (by := model.spec.buckets.by or model.params.by):
            if not models_named(self.models, [by]):
                # Values that another model supplies are among this model's scores.
                path = [model.name, by] if by in model.spec.uses else by.split(".")
                by = ".".join(map(identifier, path))
            model.bucket_group = by
            model.group_models = [self.models[name] for name in models_named(self.models, [by])]

    def models_in(self, expressions: Iterable[str | None]) -> list[ProjectModel]:
        """The models whose scores some SQL expressions need."""
        named = models_named(self.config.models, expressions)
        return with_group_models(self.models[name] for name in named)

    # Exports and monitors

    def _export(self, name: str) -> ProjectExport:
        settings = self.config.exports[name]
        (corpus,) = self._named_corpora([settings.corpus])
        if (settings.partition_by or settings.max_file_size) and format_of(settings.to):
            raise InputError("partition_by and max_file_size need `to` to be a folder.")
        models = self.models_in(expressions_of(settings))
        return ProjectExport(name, settings, corpus, models, time.time())

    def _default_monitors(self) -> dict[str, MonitorSettings]:
        config = self.config
        feeding = {model.corpus for model in self.models.values()}
        feeding |= {export.corpus for export in self.exports.values()}
        # A corpus that is `from` another is watched where its rows come in.
        feeding = {corpus.root for corpus in feeding if corpus}
        watched = {monitor.corpus for monitor in config.monitors.values()}
        return {
            # Another corpus's monitor may have taken the name.
            f"{name}.default" if name in config.monitors else name: MonitorSettings(corpus=name)
            for name, corpus in self.corpora.items()
            if corpus in feeding and corpus.settings.monitor and name not in watched
        }

    def _monitor(self, name: str, settings: MonitorSettings) -> ProjectMonitor:
        (corpus,) = self._named_corpora([settings.corpus])
        check_known("model", filter(None, [settings.model]), self.models)
        model = self.models[settings.model] if settings.model else None
        measures = [*MEASURES, "rejected_share", "dropped_share"]
        if model:
            metrics = [metric.name for metric in model.kind.metrics]
            measures += [metrics[0], *({"oov_rate"} & set(metrics))]
            if model.corpus is None:
                raise InputError(f"{model.name} has no corpus to be the reference.")
        check_known("measure", settings.thresholds, measures)
        corpus.monitor_names.append(name)
        return ProjectMonitor(name, settings, corpus, model)


def _options_of(kind: type[Model[Any]], spec: ModelSpec) -> dict[str, Any]:
    """A cache would put a page that repeats itself among the best, so buckets go without."""
    has_cache = spec.buckets and "cache" in kind.options_type.describe()
    return {"cache": False, **spec.options} if has_cache else spec.options
