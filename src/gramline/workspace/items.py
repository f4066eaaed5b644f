"""A project's corpora, models, monitors and exports, as checked values. Steps work from these."""

import dataclasses
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gramline.cleaning import minhash
from gramline.cleaning.chain import Chain
from gramline.core.columns import column_path
from gramline.core.identity import content_identity, identity
from gramline.core.memo import each
from gramline.core.settings import Settings
from gramline.models.contract import Model, Params
from gramline.models.operations import named_files
from gramline.models.roles import Columns, parse_columns
from gramline.storage.readers import ReadOptions
from gramline.storage.store.ledger import Batch, Keying, Ledger
from gramline.storage.store.views import View
from gramline.workspace import config
from gramline.workspace.batches import (
    Corpora,
    Selection,
    as_cleaned,
    kept_batches,
    present_batches,
    trusted_batches,
    views_of,
)
from gramline.workspace.plugins import code_identity
from gramline.workspace.row_keys import first_names

KEYS_REVISION = 2  # Raised when stored parts must be hashed or described again.


@dataclass(eq=False)
class ProjectCorpus:
    name: str
    settings: config.CorpusSettings
    folder: Path  # The project's, which paths are relative to.
    reading: ReadOptions
    keying: Keying
    string_columns: set[str]  # Readers leave these as text, and see from them if rows are pairs.
    excluded: list[str]  # Prefixes of the project's own files, which a broad pattern may match.
    needs_dates: bool  # Whether a date that cannot be read is an error.
    quiet: float  # Seconds that a file must have been unchanged.
    # Each role that the corpus or one of its models maps, with the names that its column may have.
    mapped_roles: list[tuple[str, list[str]]]
    corpora: Corpora  # The settings of all, since its rows may come from another.
    chain: Chain | None = None  # Its cleaners, as checked.
    upstream: "ProjectCorpus | None" = None
    level: int = 0  # All steps are done for one level before the next, which needs their results.
    # The models that its cleaners open, and those whose scores they read.
    opened_models: list["ProjectModel"] = field(default_factory=list)
    scoring_models: list["ProjectModel"] = field(default_factory=list)
    monitor_names: list[str] = field(default_factory=list)
    models: list["ProjectModel"] = field(default_factory=list)  # Those that train on it.

    @cached_property
    def columns(self) -> Columns:
        return parse_columns(self.settings.columns)

    @property
    def root(self) -> "ProjectCorpus":
        return self.upstream.root if self.upstream else self

    @cached_property
    def raw(self) -> "ProjectCorpus":
        """Its rows as they were ingested, before any cleaner."""
        root = self.root
        if root.chain is None:
            return root
        columns, keying = root.columns, root.keying
        mapped = {role: names for role, names in columns.items() if role != "features"}
        if root.chain.input_role == "html":
            # A page is known by its HTML, or else by its text, which must not be read as HTML.
            names = [*columns.get("html", ["html"]), *mapped.pop("text", ["text"])]
            columns = columns | {"text": list(dict.fromkeys(names))}
        # Some cleaners can make a row's text out of any of its columns.
        keying = replace(
            keying, columns=columns, any_row=bool({"set", "python"} & {*root.chain.names})
        )
        settings = replace(root.settings, clean=[], dedup="none")
        return dataclasses.replace(
            root,
            settings=settings,
            corpora={root.name: settings},
            keying=keying,
            chain=None,
            level=0,
            mapped_roles=list(mapped.items()),
        )

    def present_batches(self, ledger: Ledger) -> list[Batch]:
        return present_batches(ledger, self.corpora, self.name)

    def trusted_batches(self, ledger: Ledger) -> list[Batch]:
        return trusted_batches(ledger, self.corpora, self.name)

    def kept_batches(self, ledger: Ledger) -> list[Batch]:
        return kept_batches(ledger, self.corpora, self.name)

    def all_batches(self, ledger: Ledger) -> list[Batch]:
        """Also those that are discarded or have left it."""
        return as_cleaned(ledger, self.corpora, self.name, ledger.batches_of(self.root.name))

    @property
    def similarity(self) -> float | None:
        return self.settings.similarity if self.settings.dedup == "near" else None

    @cached_property
    def keyed_identity(self) -> str:
        """Of the settings behind the columns that are stored beside each row."""
        near = self.similarity and (self.similarity, minhash.REVISION)
        dates = self.settings.date, self.settings.date_order, self.needs_dates
        return identity(KEYS_REVISION, self.keying, near, dates)

    @cached_property
    def chain_identity(self) -> str | None:
        return self.chain.identity() if self.chain else None

    @cached_property
    def reading_identity(self) -> str:
        """Of the options that change a file's rows. Those for bad or long rows do not count."""
        changed = changed_settings(self.reading)
        changed = {k: v for k, v in changed.items() if k not in ("bad_rows", "max_row_size")}
        return identity(changed, self.keying.pairs)

    def aliases(self, batch: Batch) -> dict[str, list[str]]:
        return _aliases(self.mapped_roles, batch)

    def views(self, ledger: Ledger, selection: Selection | None = None) -> list[View]:
        """Of the corpus as it stands, unless a selection is given."""
        selection = selection or Selection(self.present_batches(ledger))
        views = views_of(ledger, selection, self.settings)
        if self.mapped_roles:
            return each(_with_aliases, views, shared=(self.mapped_roles,))
        return views

    def trusted_views(self, ledger: Ledger) -> list[View]:
        return self.views(ledger, Selection(self.trusted_batches(ledger)))

    def whole_parts(self, batches: Iterable[Batch]) -> list[View]:
        """Views that keep their duplicates."""
        by_batch = each(_whole_parts, list(batches), shared=(self.mapped_roles,))
        return [view for views in by_batch for view in views]

    def column_for(self, role: str, batches: Iterable[Batch]) -> str | None:
        """The name under which views give a role's column, if any of the batches has it."""
        names = [
            *self.keying.columns.get(role, [role])[:1],
            *self.keying.fallback.get(role, [])[:1],
        ]
        for batch in batches:
            for name in names:
                if column_path(batch.columns, name) or name in self.aliases(batch):
                    return name
        return None


def _aliases(mapped_roles: list[tuple[str, list[str]]], batch: Batch) -> dict[str, list[str]]:
    """For each role's first name, the batch's columns that stand for it, where those differ.

    A batch that has none of a role's names keeps the column that it was read by.
    """
    aliases = {}
    for role, names in mapped_roles:
        present = [name for name in names if column_path(batch.columns, name)]
        former = batch.roles.get(role, [role])
        if not present and role in batch.roles.keys() | {"text", "source", "target", "image"}:
            present = [name for name in former if column_path(batch.columns, name)]
        if present and present != names[:1]:
            aliases[names[0]] = present
    return aliases


def _with_aliases(mapped_roles: list[tuple[str, list[str]]], view: View) -> View:
    return view._replace(aliases=_aliases(mapped_roles, view.batch))


def _whole_parts(mapped_roles: list[tuple[str, list[str]]], batch: Batch) -> list[View]:
    return [View(batch, part, aliases=_aliases(mapped_roles, batch)) for part in batch.parts]


@dataclass(eq=False)
class ProjectModel:
    name: str
    spec: config.ModelSpec
    folder: Path
    kind: type[Model[Any]]
    params: Params
    options: Settings  # For `apply`, when it scores a corpus.
    written_files: dict[str, str]  # The parameters that name files, as the user wrote them.
    corpus: ProjectCorpus | None
    used_models: dict[str, str]  # By role, `name` or `name@version` of this project's models.
    used_paths: dict[str, str]  # By role, models outside the project.
    evaluated_on: list[ProjectCorpus]
    pinned: ProjectCorpus | None  # The gate's.
    bucket_corpus: ProjectCorpus | None
    bucket_group: str | None = None  # The SQL expression that buckets are cut by.
    group_models: list["ProjectModel"] = field(default_factory=list)  # Those that it names.
    scored: list[ProjectCorpus] = field(default_factory=list)
    level: int = 0

    @property
    def window(self) -> config.Window | None:
        return self.spec.window or (self.corpus.settings.window if self.corpus else None)

    @property
    def shares(self) -> tuple[float, float, float]:
        """Of the train, dev and test splits."""
        return self.corpus.settings.split.shares() if self.corpus else (0.0, 0.0, 0.0)

    def mapped_columns(self, corpus: ProjectCorpus) -> Columns:
        return corpus.columns | parse_columns(self.spec.columns if corpus is self.corpus else {})

    def columns(self, corpus: ProjectCorpus) -> Columns:
        """The columns that it reads from a corpus's views, by role."""
        return first_names(self.mapped_columns(corpus))

    def serving_columns(self, corpus: ProjectCorpus) -> Columns:
        """For a promoted version. It remembers its features, and a held one may have others."""
        remembered = ("features", "categories") if corpus is self.corpus else ()
        return {r: names for r, names in self.columns(corpus).items() if r not in remembered}

    @cached_property
    def code(self) -> list[str]:
        """The identity of a plug-in's code. Empty for a kind of Gramline's own."""
        return list(filter(None, [code_identity(self.kind)]))

    def score_identity(self, corpus: ProjectCorpus) -> str:
        """Of all that its scores of a corpus depend on, besides the version and the rows."""
        files = [content_identity(path) for path in named_files(self.options).values()]
        # Totals over its own corpus leave out the rows that a version was trained on.
        on_own_corpus = ["held out"] if corpus is self.corpus else []
        columns = self.mapped_columns(corpus)
        return identity(self.spec.options, columns, *files, *self.code, *on_own_corpus)


@dataclass(eq=False)
class ProjectMonitor:
    """A `[monitors]` section, or the default monitor of a corpus, which has the corpus's name."""

    name: str
    settings: config.MonitorSettings
    corpus: ProjectCorpus
    model: ProjectModel | None
    project_monitors: Collection[str] = ()  # The names of all, itself included.

    @property
    def level(self) -> int:
        return self.corpus.level


@dataclass(eq=False)
class ProjectExport:
    name: str
    settings: config.ExportSettings
    corpus: ProjectCorpus
    models: list[ProjectModel]  # Those whose scores it needs.
    opened: float  # When the project was opened, which a condition that reads the clock goes by.


def with_group_models(models: Iterable[ProjectModel]) -> list[ProjectModel]:
    """Some models, and those whose scores their buckets are cut by."""
    models = list(models)
    return list(dict.fromkeys([*models, *(g for model in models for g in model.group_models)]))


def changed_settings(settings: Settings) -> dict[str, Any]:
    """Identities leave defaults out, so that a release that adds a setting redoes nothing."""
    return {
        name: value
        for name, setting in settings.describe().items()
        if (value := getattr(settings, name)) != setting.default
    }
