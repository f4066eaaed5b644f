"""Refuses a wrong `gramline.toml` before any work starts."""

import os
from pathlib import Path

from gramline.core.duck import connect, explained, literal
from gramline.core.errors import InputError, check_known, unknown
from gramline.models import operations
from gramline.models.roles import Role, check_roles, parse_columns
from gramline.workspace.config import as_list, in_section, load_config
from gramline.workspace.workspace import CORPUS_ROLES, Workspace


def open_workspace(path: str | os.PathLike[str]) -> Workspace:
    workspace = Workspace(load_config(path))
    _check_settings(workspace)
    return workspace


def check_conditions(workspace: Workspace) -> None:
    """Parses the exports' SQL. That needs DuckDB, so it waits until there is work to do."""
    for name, export in workspace.config.exports.items():
        with in_section(workspace.config.path, f"exports.{name}"), connect() as connection:
            for expression in filter(None, [*as_list(export.where), export.rank]):
                query = f"SELECT ({expression}\n)"
                with explained(expression):
                    connection.extract_statements(query)
                    tree = connection.sql(f"SELECT json_serialize_sql({literal(query)})").fetchall()
                if '"class":"WINDOW"' in tree[0][0]:
                    raise InputError(
                        "Rows are exported a part at a time, so a window function would not see "
                        "them all. Use rank, with share or tokens."
                    )


def _check_settings(workspace: Workspace) -> None:
    config = workspace.config
    for name in config.models:
        with in_section(config.path, f"models.{name}"):
            _check_model(workspace, name)
    roles = [*CORPUS_ROLES, *(r.name for name in config.models for r in workspace.kind(name).roles)]
    for name, corpus in config.corpora.items():
        with in_section(config.path, f"corpora.{name}"):
            workspace.reading(name)
            check_roles(parse_columns(corpus.columns), map(Role, roles))
    for name, export in config.exports.items():
        with in_section(config.path, f"exports.{name}"):
            check_known("corpus", [export.corpus], config.corpora)
    for name, monitor in config.monitors.items():
        with in_section(config.path, f"monitors.{name}"):
            check_known("corpus", [monitor.corpus], config.corpora)
            check_known("model", [monitor.model], config.models)
            metrics = [metric.name for metric in workspace.kind(monitor.model).metrics]
            measures = [metrics[0], "js_distance", "word_order", *({"oov_rate"} & set(metrics))]
            check_known("measure", monitor.thresholds, measures)
            if config.models[monitor.model].corpus is None:
                raise InputError(f"{monitor.model} has no corpus to be the reference.")
    with in_section(config.path, None):
        _ = workspace.training_order


def _check_model(workspace: Workspace, name: str) -> None:
    config, spec = workspace.config, workspace.config.models[name]
    kind, params = workspace.kind(name), workspace.params(name)
    operations.check_training(kind, params, spec.uses)
    check_roles(parse_columns(spec.columns), kind.roles)
    kind.options_type.parse(spec.options, "option")
    corpora = [spec.corpus, spec.gate.corpus, spec.buckets.on if spec.buckets else None]
    corpora += [*as_list(spec.evaluate_on), *as_list(spec.score)]
    check_known("corpus", filter(None, corpora), config.corpora)
    check_known("metric", filter(None, [spec.gate.metric]), [m.name for m in kind.metrics])
    if spec.corpus is None and not spec.uses and not operations.named_files(params):
        raise InputError('Name the corpus to train on, with corpus = "NAME".')
    if spec.buckets and not (kind.ranking and (spec.buckets.on or spec.corpus)):
        cause = "a corpus as `on`" if kind.ranking else f"a score, which {spec.kind} lacks"
        raise InputError(f"buckets need {cause}.")
    for role in spec.uses.keys() - workspace.used_models(name):
        if not Path(config.locate(spec.uses[role])).exists():
            raise unknown("model or path", spec.uses[role], config.models)
