"""Makes each monitor, and a default one for each corpus that needs one."""

from collections.abc import Mapping

from gramline.core.errors import InputError, check_known
from gramline.evaluation.drift.measures import MEASURES
from gramline.workspace.assembly.corpora import corpora_named
from gramline.workspace.assembly.sections import Sections
from gramline.workspace.config import Config, MonitorSettings
from gramline.workspace.items import ProjectCorpus, ProjectModel, ProjectMonitor


def make_monitors(
    sections: Sections, corpora: Mapping[str, ProjectCorpus], models: Mapping[str, ProjectModel]
) -> dict[str, ProjectMonitor]:
    all_settings = _default_monitors(sections.config, corpora) | sections.config.monitors
    monitors = {}
    for name, settings in all_settings.items():
        with sections.within("monitors", name):
            (corpus,) = corpora_named(corpora, [settings.corpus])
            check_known("model", filter(None, [settings.model]), models)
            model = models[settings.model] if settings.model else None
            if model and model.corpus is None:
                raise InputError(f"{model.name} has no corpus to be the reference.")
            check_known("measure", settings.thresholds, _measures(model))
        corpus.monitor_names.append(name)
        monitors[name] = ProjectMonitor(
            name, settings, corpus, model, project_monitors=list(all_settings)
        )
    return monitors


def _default_monitors(
    config: Config, corpora: Mapping[str, ProjectCorpus]
) -> dict[str, MonitorSettings]:
    """For each corpus that feeds a model or an export, and that no section watches."""
    feeding = {spec.corpus for spec in config.models.values() if spec.corpus}
    feeding |= {export.corpus for export in config.exports.values()}
    # A corpus that is `from` another is watched where its rows come in.
    roots = {corpora[name].root.name for name in feeding}
    watched = {monitor.corpus for monitor in config.monitors.values()}
    return {
        # Another corpus's monitor may have taken the name.
        f"{name}.default" if name in config.monitors else name: MonitorSettings(corpus=name)
        for name, settings in config.corpora.items()
        if name in roots and settings.monitor and name not in watched
    }


def _measures(model: ProjectModel | None) -> list[str]:
    """Those that may have a fixed threshold."""
    measures = [*MEASURES, "rejected_share", "dropped_share"]
    if model:
        metrics = [metric.name for metric in model.kind.metrics]
        measures.append(metrics[0])
        if "oov_rate" in metrics:
            measures.append("oov_rate")
    return measures
