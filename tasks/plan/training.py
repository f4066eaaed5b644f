"""Whether a model needs training, measuring or a decision."""

from pathlib import Path

import msgspec

from gramline.core.errors import InputError
from gramline.core.identity import content_identity, identity
from gramline.models.operations import named_files
from gramline.storage.store.ledger import Ledger, MonitorResult, PromotionState, Version
from gramline.storage.store.views import View, batches_of
from gramline.workspace.config import as_list
from gramline.workspace.workspace import Workspace, find_version

_CHANGES = {
    "kind": "its kind changed",
    "parameters": "its parameters changed",
    "columns": "its columns or split changed",
    "rows": "its rows changed",
    "uses": "a model that it uses changed",
}


class Recipe(msgspec.Struct, frozen=True):
    """All that the next version of a model would be made from."""

    name: str
    views: list[View]
    versions: dict[str, Version]  # The versions that it uses, by role.
    paths: dict[str, str]  # The models outside the project that it uses.
    inputs: dict[str, str]
    stopgap: bool  # Whether it leaves batches out, to replace a revoked version at once.


class Measuring(msgspec.Struct, frozen=True):
    """One version on one corpus."""

    version: Version
    corpus: str
    held_out: bool
    views: list[View]
    key: str
    identity: str


def recipe_of(workspace: Workspace, ledger: Ledger, name: str) -> Recipe | None:
    """None while a model that it uses has no version to offer, or its window is empty."""
    config, spec = workspace.config, workspace.config.models[name]
    versions = {}
    for role, reference in workspace.used_models(name).items():
        if "@" not in reference and not ledger.current(reference):
            return None
        versions[role] = version = find_version(ledger, config, reference)
        if version.revoked or version.folder is None:
            if "@" in reference:
                raise InputError(f"It uses {reference}, which has been revoked or freed.")
            return None
    views = workspace.training_views(ledger, name)
    if spec.corpus and not views:
        if any(batch.parts for batch in batches_of(ledger, spec.corpus)):
            if ledger.current(name):
                return None
            raise InputError(f"Every file of {spec.corpus} is older than the model's window.")
        places = ", ".join(as_list(config.corpora[spec.corpus].paths))
        raise InputError(f"The corpus {spec.corpus} has no usable rows. Its paths are {places}.")
    trusted = _trusted(ledger, name, views)
    views, stopgap = trusted, len(trusted) < len(views)
    paths = {role: config.locate(spec.uses[role]) for role in spec.uses.keys() - versions}
    params, kind = workspace.params(name), workspace.kind(name)
    files = {key: content_identity(path) for key, path in named_files(params).items()}
    # Defaults are left out, so that a release that adds a parameter retrains nothing.
    defaults = params.describe()
    changed = {k: v for k, v in msgspec.structs.asdict(params).items() if v != defaults[k].default}
    roles = {role.name for role in kind.roles}
    columns = workspace.columns(name, spec.corpus) if spec.corpus else {}
    inputs = {
        "kind": identity(kind.kind, kind.revision),
        "parameters": identity(changed | files),
        "columns": identity(
            {role: names for role, names in columns.items() if role in roles},
            spec.corpus and config.corpora[spec.corpus].split.shares(),
        ),
        "sides": str(ledger.counters.get(f"splits:{spec.corpus}", 0)),
        "rows": identity([view.id for view in views]),
        "uses": identity(
            {role: version.key for role, version in versions.items()},
            {role: content_identity(Path(path)) for role, path in paths.items()},
        ),
    }
    return Recipe(name, views, versions, paths, inputs, stopgap)


def _trusted(ledger: Ledger, name: str, views: list[View]) -> list[View]:
    """A revoked version's successor is promoted unseen, so it leaves out what may be junk."""
    champion = ledger.current(name)
    if champion is None or not champion.revoked:
        return views
    suspect = {watch.batch for watch in ledger.open_alerts()}
    return [view for view in views if view.batch.number not in suspect] or views


def version_for(ledger: Ledger, recipe: Recipe) -> Version | None:
    """The version that has already been made from this recipe."""
    for version in reversed(ledger.versions_of(recipe.name)):
        if version.inputs == recipe.inputs and version.folder and not version.revoked:
            return version
    return None


def why_train(ledger: Ledger, recipe: Recipe) -> str:
    if not (versions := ledger.versions_of(recipe.name)):
        return "it has no version yet"
    last = versions[-1]
    changes = [text for key, text in _CHANGES.items() if last.inputs.get(key) != recipe.inputs[key]]
    return ", and ".join(changes) or f"{last.key} was revoked or freed"


def measurings(
    workspace: Workspace, ledger: Ledger, recipe: Recipe, version: Version
) -> list[Measuring]:
    """The corpora that a version has not been measured on as they now stand."""
    spec = workspace.config.models[recipe.name]
    corpora = [(corpus, False) for corpus in as_list(spec.evaluate_on)]
    due = []
    for corpus, held_out in [*([(spec.corpus, True)] if spec.corpus else []), *corpora]:
        views = recipe.views if held_out else workspace.views(ledger, corpus)
        key = f"metrics:{version.key}:{corpus}:{held_out}"
        columns = workspace.columns(recipe.name, corpus)
        wanted = identity([view.id for view in views], spec.slices, columns, spec.gate.metric)
        if views and ledger.done.get(key) != wanted:
            due.append(Measuring(version, corpus, held_out, views, key, wanted))
    return due


def alerts_behind(ledger: Ledger, version: Version) -> list[MonitorResult]:
    """The open alerts on batches that a version was trained on."""
    return [watch for watch in ledger.open_alerts() if version.saw(watch.batch)]


def question(workspace: Workspace, ledger: Ledger, version: Version) -> str | None:
    """The identity of what the gate must decide about a version, or None if it has.

    The champion is left out, so that a run never overturns what a person has decided.
    """
    standing = ledger.standings.get(version.model, PromotionState())
    champion = ledger.current(version.model)
    vacant = champion is None or champion.revoked
    if version.number in standing.promoted[-1:] or (
        version.number in standing.withdrawn and not vacant
    ):
        return None
    gate = workspace.config.models[version.model].gate
    pinned = [view.id for view in workspace.views(ledger, gate.corpus)] if gate.corpus else []
    alerts = [watch.batch for watch in alerts_behind(ledger, version)]
    asked = identity(version.number, gate, pinned, alerts, vacant)
    return None if asked == standing.judged else asked


def pictures_identity(ledger: Ledger, name: str) -> str | None:
    """The identity of the promoted version's pictures, or None if they are up to date."""
    version = ledger.current(name)
    if version is None or version.revoked:
        return None
    wanted = identity(version.number, ledger.counters.get("forgets", 0))
    return None if ledger.done.get(f"pictures:{name}") == wanted else wanted
