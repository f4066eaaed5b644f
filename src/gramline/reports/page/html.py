"""The HTML report: one file that needs nothing else, made from the report tables alone."""

import base64
import hashlib
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import Path

import jinja2
from markupsafe import Markup

from gramline.core.files import cache_folder, made_writable
from gramline.core.identity import identity
from gramline.evaluation.names import plain_name
from gramline.reports.page import drawings, entropy, overview, runs, wording
from gramline.reports.page.corpora import CorpusPage
from gramline.reports.page.models import ModelPage
from gramline.reports.page.names import language_name
from gramline.reports.state import ProjectState
from gramline.reports.tables.records import Tables, without_corpus_text

_TEMPLATES = "gramline.reports.page.templates"
_FILTERS: list[Callable[..., object]] = [
    drawings.histogram_chart,
    drawings.is_crowded,
    drawings.is_wide,
    drawings.listing_cells,
    drawings.plot_chart,
    language_name,
    overview.reason_for,
    plain_name,
    wording.anchor,
    wording.as_setting,
    wording.brief,
    wording.count,
    wording.day,
    wording.duration,
    wording.file_name,
    wording.moment,
    wording.number,
    wording.percent,
    wording.signed,
    wording.size,
]


def render(tables: Tables, *, title: str, corpus_text: bool) -> str:
    """The whole page. The same tables give the same page, whenever it is made."""
    state = ProjectState(tables if corpus_text else without_corpus_text(tables))
    entropies = entropy.entropies(state)
    corpora = [CorpusPage(state, name) for name in sorted({*state.corpora, *entropies})]
    script = files(_TEMPLATES).joinpath("report.js").read_text("utf-8")
    template = _environment().get_template("page.html")
    return template.render(
        title=title,
        corpus_text=corpus_text,
        state=state,
        health=state.health,
        command=state.health.command,
        models=[ModelPage(state, history) for history in state.models.values()],
        corpora=corpora,
        exports=[export for corpus in corpora for export in corpus.exports],
        entropies=entropies,
        style=Markup(files(_TEMPLATES).joinpath("report.css").read_text("utf-8")),
        script=Markup(script),
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _compiled_templates() -> jinja2.BytecodeCache | None:
    """A cache, since compiling takes longer than rendering. Jinja notices a changed template."""
    # It would not notice a change in the environment's settings, which are in this file.
    settings = identity(jinja2.__version__, Path(__file__).read_text("utf-8"))
    folder = cache_folder("templates") / settings
    return jinja2.FileSystemBytecodeCache(str(folder)) if made_writable(folder) else None


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(_TEMPLATES, "."),
        bytecode_cache=_compiled_templates(),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {function.__name__: function for function in _FILTERS}
    environment.filters["base64"] = _base64
    environment.globals |= {
        "Span": drawings.Span,
        "entropy": entropy,
        "overview": overview,
        "runs": runs,
    }
    return environment
