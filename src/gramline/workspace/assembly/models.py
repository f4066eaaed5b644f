"""Makes each model, and links the models and the corpora to each other."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from gramline.core.duck import identifier
from gramline.core.errors import InputError, check_known, unknown
from gramline.models import operations
from gramline.models.contract import Model
from gramline.models.roles import check_roles, parse_columns
from gramline.workspace.assembly.corpora import corpora_named, corpus_named
from gramline.workspace.assembly.sections import Sections
from gramline.workspace.conditions import models_named
from gramline.workspace.config import Config, ModelSpec, as_list
from gramline.workspace.items import ProjectCorpus, ProjectModel, with_group_models


def make_models(
    sections: Sections, corpora: Mapping[str, ProjectCorpus]
) -> dict[str, ProjectModel]:
    """Each comes after those that it uses."""
    models = {}
    for name in _training_order(sections.config):
        with sections.within("models", name):
            models[name] = _model(sections, corpora, name)
    for model in models.values():
        _link_buckets(model, models)
        model.scored = [c for c in corpora.values() if model.name in sections.scorers(c.name)]
        if model.corpus:
            model.corpus.models.append(model)
    for corpus in corpora.values():
        chain = sections.chains[corpus.name]
        corpus.opened_models = [models[name] for name in chain.models if name in models]
        corpus.scoring_models = models_in(sections.config, models, chain.expressions)
    return models


def models_in(
    config: Config, models: Mapping[str, ProjectModel], expressions: Iterable[str | None]
) -> list[ProjectModel]:
    """The models whose scores some SQL expressions need, in the order of their sections."""
    return with_group_models(models[name] for name in models_named(config.models, expressions))


def _training_order(config: Config) -> list[str]:
    models = config.models
    needs = {name: sorted(models.keys() & spec.uses.values()) for name, spec in models.items()}
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        circle = ", ".join(error.args[1])
        raise InputError(f"{config.path.name}: Models use each other: {circle}.") from None


def _model(sections: Sections, corpora: Mapping[str, ProjectCorpus], name: str) -> ProjectModel:
    config, spec, kind = sections.config, sections.config.models[name], sections.kinds[name]
    params = sections.extras(kind.params_type, f"models.{name}", spec)
    operations.check_training(kind, params, spec.uses)
    check_roles(parse_columns(spec.columns), kind.roles)
    check_known("metric", filter(None, [spec.gate.metric]), [m.name for m in kind.metrics])
    check_known("corpus", as_list(spec.score), corpora)
    files, written = operations.named_files(params), config.extras[f"models.{name}"]
    if spec.corpus is None and not spec.uses and not files:
        raise InputError('Name the corpus to train on, with corpus = "NAME".')
    bucket_corpus = (spec.buckets.on or spec.corpus) if spec.buckets else None
    if spec.buckets and not kind.ranking:
        raise InputError(f"buckets need a score, which {spec.kind} lacks.")
    if spec.buckets and not bucket_corpus:
        raise InputError("buckets need a corpus as `on`.")
    used_models, used_paths = _used_by(config, spec)
    return ProjectModel(
        name=name,
        spec=spec,
        folder=config.path.parent,
        kind=kind,
        params=params,
        options=sections.parsed(kind.options_type, _options_of(kind, spec), "option"),
        written_files={key: written[key] for key in files if key in written},
        corpus=corpus_named(corpora, spec.corpus),
        used_models=used_models,
        used_paths=used_paths,
        evaluated_on=corpora_named(corpora, as_list(spec.evaluate_on)),
        pinned=corpus_named(corpora, spec.gate.corpus),
        bucket_corpus=corpus_named(corpora, bucket_corpus),
    )


def _used_by(config: Config, spec: ModelSpec) -> tuple[dict[str, str], dict[str, str]]:
    """By role, the project's own models that a model uses, and the paths of the others."""
    models, paths = {}, {}
    for role, used in spec.uses.items():
        if used.partition("@")[0] in config.models:
            models[role] = used
        elif Path(path := config.locate(used)).exists():
            paths[role] = path
        else:
            raise unknown("model or path", used, config.models)
    return models, paths


def _options_of(kind: type[Model[Any]], spec: ModelSpec) -> dict[str, Any]:
    """A mixture's cache would rank a page that repeats itself highly, so buckets go without it."""
    has_cache = spec.buckets and "cache" in kind.options_type.describe()
    return {"cache": False, **spec.options} if has_cache else spec.options


def _link_buckets(model: ProjectModel, models: Mapping[str, ProjectModel]) -> None:
    if not model.spec.buckets or not (by := model.spec.buckets.by or model.params.by):
        return
    if not models_named(models, [by]):  # It is a column's name, and no SQL yet.
        # Values that a used model supplies are among this model's scores.
        path = [model.name, by] if by in model.spec.uses else by.split(".")
        by = ".".join(map(identifier, path))
    model.bucket_group = by
    model.group_models = [models[name] for name in models_named(models, [by])]
