"""Makes each export."""

import time
from collections.abc import Mapping

from gramline.core.errors import InputError
from gramline.storage.formats import format_of
from gramline.workspace.assembly.corpora import corpora_named
from gramline.workspace.assembly.models import models_in
from gramline.workspace.assembly.sections import Sections
from gramline.workspace.conditions import expressions_of
from gramline.workspace.items import ProjectCorpus, ProjectExport, ProjectModel


def make_exports(
    sections: Sections, corpora: Mapping[str, ProjectCorpus], models: Mapping[str, ProjectModel]
) -> dict[str, ProjectExport]:
    exports = {}
    for name, settings in sections.config.exports.items():
        with sections.within("exports", name):
            (corpus,) = corpora_named(corpora, [settings.corpus])
            if (settings.partition_by or settings.max_file_size) and format_of(settings.to):
                raise InputError("partition_by and max_file_size need `to` to be a folder.")
            scoring = models_in(sections.config, models, expressions_of(settings))
        exports[name] = ProjectExport(name, settings, corpus, models=scoring, opened=time.time())
    return exports
