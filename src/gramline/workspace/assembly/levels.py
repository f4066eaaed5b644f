"""Gives each corpus and model its level. A run does all its steps for one level before the next."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from gramline.core.errors import InputError
from gramline.workspace.assembly.sections import Sections
from gramline.workspace.items import ProjectCorpus, ProjectModel

Item = ProjectCorpus | ProjectModel


def assign_levels(
    sections: Sections, corpora: Mapping[str, ProjectCorpus], models: Mapping[str, ProjectModel]
) -> None:
    """A corpus comes a level after what its rows are made from. A model is with its corpora."""
    needs: dict[Item, list[Item]] = {}
    for corpus in corpora.values():
        needs[corpus] = [*corpus.opened_models, *corpus.scoring_models]
        needs[corpus] += filter(None, [corpus.upstream])
        if "bucket" in " ".join(sections.chains[corpus.name].expressions).lower():
            needs[corpus] += filter(None, (model.bucket_corpus for model in corpus.scoring_models))
    for model in models.values():
        used = [models[name] for name in model.used_models.values() if "@" not in name]
        needs[model] = [*used, *model.evaluated_on, *filter(None, [model.corpus, model.pinned])]
    try:
        for item in TopologicalSorter(needs).static_order():
            rise = 1 if isinstance(item, ProjectCorpus) else 0
            item.level = max((needed.level + rise for needed in needs[item]), default=0)
    except CycleError as error:
        circle = ", ".join(item.name for item in error.args[1])
        raise InputError(
            f"{sections.config.path.name}: These need each other in a circle: {circle}. To choose "
            "rows by a model that is trained on them, add a corpus `from` the first."
        ) from None
