"""A recipe is all that a version of a model is made from. This says which one is wanted next.

Usually that is the project's settings on every batch in the window. But a champion may be *unfit*,
having seen rows that are now forgotten or set aside. Its *replacement* then comes first: the
champion's own recipe less those rows. So neither a held batch nor a held setting gets in with it.
What cannot be put back, such as an edited file or a changed cleaner, sends it through the gate.
"""

import dataclasses
import json
from pathlib import Path

import msgspec
import pyarrow.compute as pc

from gramline.core.errors import InputError
from gramline.core.identity import content_identity, identity
from gramline.models.operations import named_files
from gramline.models.registry import kind_of
from gramline.storage.store.ledger import Ledger, Version
from gramline.storage.store.parts import read_table
from gramline.storage.store.promotions import is_unfit
from gramline.storage.store.views import View, ids_of
from gramline.workspace.batches import Selection, within
from gramline.workspace.config import SplitSettings, as_list, locate
from gramline.workspace.items import ProjectCorpus, ProjectModel, changed_settings
from gramline.workspace.readiness import (
    Waiting,
    check_ready,
    check_stored,
    fit_champion,
    unsketched,
)
from gramline.workspace.store import ProjectStore, find_version


class Recipe(msgspec.Struct, frozen=True):
    model: ProjectModel
    views: list[View]
    since: float | None  # The start of a window of days.
    used_versions: dict[str, Version]  # By role.
    inputs: dict[str, str]  # The identity of each thing that it is made from.
    replaces: Version | None  # An unfit champion.
    is_interim: bool  # Whether another recipe follows once this one's version is promoted.

    def version(self, ledger: Ledger) -> Version | None:
        """The version that has already been made from it."""
        for version in reversed(ledger.versions_of(self.model.name)):
            if version.inputs == self.inputs and version.folder and not version.revoked:
                return version
        return None

    def batch_numbers(self) -> list[int]:
        return sorted({view.batch.number for view in self.views})

    def has_settings_of(self, version: Version) -> bool:
        """Whether only its rows, and the versions that it uses, differ from that version's."""
        kind, code = self.model.kind, self.model.code
        kinds = [self.inputs["kind"]]
        # Once a version's files are gone, nothing can be compared with it. A newer revision of its
        # kind must then pass as the same setting, since the user cannot put the old one back.
        if version.folder is None:
            kinds += [identity(kind.kind, earlier, *code) for earlier in range(kind.revision)]
        is_changed = any(self.inputs[k] != version.inputs[k] for k in ("parameters", "columns"))
        if is_changed or version.inputs["kind"] not in kinds:
            return False
        if version.preparation is None:  # Format 1 had no cleaners, and does not say the rest.
            return not self.model.used_paths and not _cleaners(self.model.corpus)
        return version.preparation == preparation_of(self.model)


def preparation_of(model: ProjectModel) -> str:
    """The identity of a model's cleaners, `dedup` and outside models.

    A version's `inputs` cannot tell a change in these from a change in its rows or used versions.
    """
    corpus = model.corpus
    duplicates = corpus and (corpus.settings.dedup, corpus.similarity)
    return identity(_cleaners(corpus), duplicates, _outside_models(model))


def _cleaners(corpus: ProjectCorpus | None) -> list[str]:
    if corpus is None:
        return []
    return [*_cleaners(corpus.upstream), *filter(None, [corpus.chain_identity])]


def _outside_models(model: ProjectModel) -> dict[str, str]:
    return {role: content_identity(Path(path)) for role, path in model.used_paths.items()}


def unfit_champion(ledger: Ledger, model: ProjectModel) -> Version | None:
    return None if fit_champion(ledger, model.name) else ledger.current(model.name)


def selections(ledger: Ledger, model: ProjectModel) -> list[Selection]:
    """The rows of its next version, and then any rows of the version after that."""
    if model.corpus is None:
        return [Selection([])]
    corpus, settings = model.corpus, model.corpus.settings
    if model.kind.holds_rows:  # It has no gate, so it must not take in what a gate would hold.
        return [within(model.window, corpus.trusted_batches(ledger), settings)]
    everything = within(model.window, corpus.present_batches(ledger), settings)
    if champion := unfit_champion(ledger, model):
        return [fit_rows_of(ledger, champion, corpus), everything]
    if ledger.current(model.name) is None and ledger.open_alerts():
        # One odd batch must not leave a new model without any version.
        trusted = within(model.window, corpus.trusted_batches(ledger), settings)
        if _has_rows(trusted) and trusted.batches != everything.batches:
            return [trusted, everything]
    return [everything]


def selections_in_use(ledger: Ledger, corpus: ProjectCorpus) -> list[Selection]:
    """The whole corpus, what its exports take, and what its models train on."""
    whole = [Selection(corpus.present_batches(ledger)), Selection(corpus.trusted_batches(ledger))]
    return whole + [selection for model in corpus.models for selection in selections(ledger, model)]


def fit_rows_of(ledger: Ledger, version: Version, corpus: ProjectCorpus) -> Selection:
    """A version's batches, less those set aside. One that a mirror dropped counts until `gc`."""
    set_aside = ledger.set_aside()
    seen = [batch for batch in corpus.all_batches(ledger) if version.saw(batch.number)]
    return Selection([batch for batch in seen if batch.number not in set_aside], version.since)


def _has_rows(selection: Selection) -> bool:
    return any(batch.parts for batch in selection.batches)


def can_be_replaced(ledger: Ledger, model: ProjectModel, champion: Version) -> bool:
    used = [ledger.versions[key].model for key in champion.uses.values()]
    has_rows = not champion.batches or _has_rows(selections(ledger, model)[0])
    return has_rows and all(map(ledger.current, used))


def next_recipe(store: ProjectStore, ledger: Ledger, model: ProjectModel) -> Recipe:
    """It raises Waiting while the rows or the models that it needs are not there yet."""
    selection, *later = selections(ledger, model)
    if (champion := unfit_champion(ledger, model)) and not model.kind.holds_rows:
        model = _as_trained(store, ledger, model, champion)
    used_versions = {
        role: _used_version(ledger, reference) for role, reference in model.used_models.items()
    }
    views = _views(ledger, model, selection)
    roles = {role.name for role in model.kind.roles}
    columns = model.mapped_columns(model.corpus) if model.corpus else {}
    inputs = {
        **_settings_inputs(model),
        "columns": identity(
            {role: names for role, names in columns.items() if role in roles},
            model.corpus and model.shares,
        ),
        # How often the corpus's rows have been dealt to the splits anew.
        "sides": str(ledger.counters.get(f"splits:{model.spec.corpus}", 0)),
        "rows": identity(ids_of(views)),
        "uses": identity(
            {role: version.key for role, version in used_versions.items()},
            _outside_models(model),
        ),
    }
    return Recipe(
        model=model,
        views=views,
        since=selection.since,
        used_versions=used_versions,
        inputs=inputs,
        replaces=champion,
        is_interim=bool(later or champion),
    )


def _settings_inputs(model: ProjectModel) -> dict[str, str]:
    files = {key: content_identity(path) for key, path in named_files(model.params).items()}
    return {
        "kind": identity(model.kind.kind, model.kind.revision, *model.code),
        "parameters": identity(changed_settings(model.params) | files),
    }


def _used_version(ledger: Ledger, reference: str) -> Version:
    if "@" in reference:
        version = find_version(ledger, [reference.partition("@")[0]], reference)
        if version.revoked or version.folder is None:
            raise InputError(f"It uses {reference}, which has been revoked or freed.")
        return version
    if (promoted := fit_champion(ledger, reference)) is None:
        raise Waiting(f"{reference}, which it uses, has no version in service")
    return promoted


def _views(ledger: Ledger, model: ProjectModel, selection: Selection) -> list[View]:
    if (corpus := model.corpus) is None:
        return []
    check_stored(ledger, corpus)
    views = corpus.views(ledger, selection)
    if not views:
        raise _why_no_rows(ledger, model, corpus)
    check_ready(ledger, corpus, views)
    if unsketched(ledger, corpus):
        raise Waiting(f"the near copies in {corpus.name} are not known")
    return views


def _why_no_rows(ledger: Ledger, model: ProjectModel, corpus: ProjectCorpus) -> Exception:
    if not _has_rows(Selection(corpus.present_batches(ledger))):
        if corpus.quiet:  # Under `serve`, files may be yet to come.
            return Waiting(f"no file of {corpus.name} has been ingested yet")
        cause = f"Its paths are {', '.join(as_list(corpus.root.settings.paths))}."
        if corpus.chain and _has_rows(Selection(corpus.raw.present_batches(ledger))):
            cause = f"Its cleaners dropped them all: see `dropped.{corpus.name}` in SQL."
        return InputError(f"The corpus {corpus.name} has no usable rows. {cause}")
    if not _has_rows(Selection(corpus.trusted_batches(ledger))) and model.kind.holds_rows:
        return Waiting(f"every batch of {corpus.name} is under an alert")
    if ledger.current(model.name):
        return Waiting("its window has no rows")
    return InputError(
        f"Every row of {corpus.name} is older than the model's window. A row's day comes from "
        'its date or its path. To go by the time of ingestion, set date = "_arrival".'
    )


def _as_trained(
    store: ProjectStore, ledger: Ledger, model: ProjectModel, champion: Version
) -> ProjectModel:
    """The model with the settings that its champion had, which may have been changed since."""
    set_aside, used_models = ledger.set_aside(), {}
    for role, key in champion.uses.items():
        used = ledger.versions[key]
        is_usable = used.folder and not is_unfit(ledger, used, set_aside)
        used_models[role] = key if is_usable else used.model
    model = dataclasses.replace(model, used_models=used_models)
    if model.corpus and champion.shares and champion.columns is not None:
        train, dev, test = champion.shares
        split = SplitSettings(train=train, dev=dev, test=test)
        corpus_settings = msgspec.structs.replace(model.corpus.settings, split=split)
        model.corpus = dataclasses.replace(model.corpus, settings=corpus_settings)
        model.spec = msgspec.structs.replace(model.spec, columns=dict(champion.columns))
    # The ledger has only identities. The settings themselves are in the `versions` table.
    file = ledger.tables.get("versions")
    chosen = (pc.field("model") == model.name) & (pc.field("version") == champion.number)
    if not file or not (rows := read_table(store.objects, file).filter(chosen).to_pylist()):
        return model  # It was trained in this very run.
    kind = kind_of(champion.kind)
    values, uses = json.loads(rows[0]["parameters"]), json.loads(rows[0]["inputs"])["uses"]
    settings = kind.params_type.describe()
    written = {key: value for key, value in values.items() if value and settings[key].is_file}
    files = {key: locate(model.folder, value) for key, value in written.items()}
    return dataclasses.replace(
        model,
        spec=msgspec.structs.replace(model.spec, kind=champion.kind, uses=uses),
        kind=kind,
        params=kind.params_type.parse(values | files),
        written_files=written,
        used_paths={r: locate(model.folder, p) for r, p in uses.items() if r not in used_models},
    )
