"""A project's sections, with their kinds and cleaners looked up, and which models read what."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from gramline.cleaning.chain import Chain
from gramline.cleaning.contract import Context
from gramline.core.errors import check_known
from gramline.core.settings import Settings
from gramline.models.registry import kind_of
from gramline.models.roles import parse_columns
from gramline.workspace.conditions import expressions_of, models_named
from gramline.workspace.config import Config, as_list
from gramline.workspace.config_file import in_section
from gramline.workspace.row_keys import first_names

S = TypeVar("S", bound=Settings)


class Sections:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.kinds = {}  # By model.
        for name, spec in config.models.items():
            with self.within("models", name):
                self.kinds[name] = kind_of(spec.kind)
        self.chains = {}  # By corpus.
        for name, corpus in config.corpora.items():
            with self.within("corpora", name):
                context = Context(config.path.parent, first_names(parse_columns(corpus.columns)))
                self.chains[name] = Chain(corpus.clean, context)

    def within(self, group: str, name: str) -> AbstractContextManager[None]:
        """Adds the section [group.name] to any error inside the block."""
        return in_section(self.config.path, f"{group}.{name}")

    def parsed(self, settings_type: type[S], values: Mapping[str, Any], what: str = "setting") -> S:
        """Settings, with the files that they name taken from the project's folder."""
        files = {name for name, setting in settings_type.describe().items() if setting.is_file}
        located = {
            key: self.config.locate(value)
            for key, value in values.items()
            if key.replace("-", "_") in files and isinstance(value, str)
        }
        return settings_type.parse({**values, **located}, what)

    def extras(self, settings_type: type[S], section: str, own_settings: Settings) -> S:
        """The keys of a section that are not among its own: reading options, or parameters."""
        values = self.config.extras[section]
        check_known("key", values, [*settings_type.describe(), *own_settings.describe()])
        return self.parsed(settings_type, values)

    def ancestry(self, corpus: str) -> list[str]:
        """A corpus, and all that its rows have come through."""
        settings = self.config.corpora.get(corpus)
        if settings is None or not settings.upstream:
            return [corpus]
        return [corpus, *self.ancestry(settings.upstream)]

    def reads(self, model: str, corpus: str) -> bool:
        spec, monitors = self.config.models[model], self.config.monitors.values()
        return (
            corpus in (spec.corpus, spec.gate.corpus, *as_list(spec.evaluate_on))
            or model in self.scorers(corpus)
            or any((monitor.model, monitor.corpus) == (model, corpus) for monitor in monitors)
        )

    def scorers(self, corpus: str) -> set[str]:
        """The models whose scores the corpus's rows need."""
        models = self.config.models
        needed = {
            name
            for name, spec in models.items()
            if spec.buckets and (spec.buckets.on or spec.corpus) == corpus
        }
        for export in self.config.exports.values():
            if export.corpus == corpus:
                needed.update(models_named(models, expressions_of(export)))
        for name, other in self.config.corpora.items():
            if other.upstream == corpus:
                needed.update(models_named(models, self.chains[name].expressions))
        # Their buckets may be cut by another model's scores.
        groups = [buckets.by for name in needed if (buckets := models[name].buckets)]
        asked_for = {name for name, spec in models.items() if corpus in as_list(spec.score)}
        return asked_for | needed | set(models_named(models, groups))
