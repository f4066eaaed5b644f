"""Opens the models that a command names, and gives the options that come with them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gramline.api import models as api
from gramline.core.settings import Settings
from gramline.models import saved
from gramline.models.loading import is_foreign
from gramline.storage.readers import ReadOptions

if TYPE_CHECKING:
    from gramline.api.project import Project


def open_model(reference: str, settings: dict[str, Any] | None = None) -> api.Model:
    """A model by its path or its name in the project. A command opens each only once.

    An ARPA or KenLM file takes its tokeniser's settings out of `settings`.
    """
    opened: dict[str, api.Model] = click.get_current_context().meta.setdefault("models", {})
    if reference in opened:
        return opened[reference]
    if project := _project_of(reference):
        opened[reference] = project.load(reference)
    else:
        for_file = {}
        if settings and is_foreign(Path(reference)):
            names = _text_settings().describe()
            for_file = {name: settings.pop(name) for name in names if name in settings}
        opened[reference] = api.load(reference, **for_file)
    return opened[reference]


def open_used(uses: dict[str, str]) -> dict[str, api.Model]:
    """The models of `--use ROLE=MODEL`, by role."""
    return {role: open_model(reference) for role, reference in uses.items()}


def model_settings(context: click.Context, arguments: list[str]) -> list[type[Settings]]:
    """If the first argument is an ARPA or KenLM file, the settings of its tokeniser."""
    return [_text_settings()] if arguments and is_foreign(Path(arguments[0])) else []


def reading_settings(context: click.Context, arguments: list[str]) -> list[type[Settings]]:
    return [*model_settings(context, arguments), ReadOptions]


def _project_of(reference: str) -> "Project | None":
    """The project in which `reference` is a name, or None if it is a path."""
    path, context = Path(reference), click.get_current_context()
    if path.is_file() or (path / saved.HEADER).is_file() or len(path.parts) > 1 or is_foreign(path):
        return None
    # While the options are still being worked out, `Command.parse_args` has noted the project.
    named = context.params.get("project") or context.meta.get("project")
    if not named and not Path("gramline.toml").exists():
        return None
    from gramline.api.project import Project

    return Project(named)


def _text_settings() -> type[Settings]:
    from gramline.models.text.tokenizer import TextParams

    return TextParams
