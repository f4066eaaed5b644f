"""Makes each corpus. How its files are read depends on the models that will read its rows."""

from collections.abc import Iterable, Mapping

from gramline.core.errors import check_known
from gramline.models.roles import Columns, Role, check_roles, parse_columns, text_columns
from gramline.storage.formats import format_of
from gramline.storage.readers import ReadOptions
from gramline.storage.store.ledger import Keying
from gramline.workspace.assembly.sections import Sections
from gramline.workspace.config import as_list
from gramline.workspace.export_places import manifest_location
from gramline.workspace.items import ProjectCorpus

# Those that a corpus may map, whichever kinds the project has.
CORPUS_ROLES = (
    "text",
    "source",
    "target",
    "links",
    "label",
    "features",
    "image",
    "id",
    "html",
    "url",
    "language",
)


def make_corpora(sections: Sections, quiet: float) -> dict[str, ProjectCorpus]:
    corpora = {}
    for name in sections.config.corpora:
        with sections.within("corpora", name):
            corpora[name] = _corpus(sections, name, quiet)
    for corpus in corpora.values():
        corpus.upstream = corpus_named(corpora, corpus.settings.upstream)
    return corpora


def corpora_named(
    corpora: Mapping[str, ProjectCorpus], names: Iterable[str]
) -> list[ProjectCorpus]:
    names = list(names)
    check_known("corpus", names, corpora)
    return [corpora[name] for name in names]


def corpus_named(corpora: Mapping[str, ProjectCorpus], name: str | None) -> ProjectCorpus | None:
    """For a setting that may be left out."""
    return corpora_named(corpora, [name])[0] if name else None


def _corpus(sections: Sections, name: str, quiet: float) -> ProjectCorpus:
    config, settings = sections.config, sections.config.corpora[name]
    columns = parse_columns(settings.columns)
    roles = [role for kind in sections.kinds.values() for role in kind.roles]
    check_roles(columns, [*map(Role, CORPUS_ROLES), *roles])
    # This corpus, and those that take their rows from it.
    family = [other for other in config.corpora if name in sections.ancestry(other)]
    readers = {  # The models that read any of those, each with the columns that it reads by.
        model: columns | parse_columns(spec.columns if spec.corpus == name else {})
        for model, spec in config.models.items()
        if any(sections.reads(model, member) for member in family)
    }
    keying = _keying(sections, columns, readers)
    windows = [
        spec.window or config.corpora[spec.corpus].window
        for spec in config.models.values()
        if spec.corpus in family
    ]
    mapped = [item for mapping in (columns, *readers.values()) for item in mapping.items()]
    roles_read = _roles_read(sections, readers, keying.pairs)
    return ProjectCorpus(
        name=name,
        settings=settings,
        folder=config.path.parent,
        reading=sections.extras(ReadOptions, f"corpora.{name}", settings),
        keying=keying,
        string_columns=text_columns(roles_read, columns, *readers.values()),
        excluded=_written_places(sections, name),
        needs_dates=bool(settings.date or any(window and window.days for window in windows)),
        quiet=quiet,
        mapped_roles=[(role, names) for role, names in mapped if role != "features"],
        corpora=config.corpora,
        chain=sections.chains[name] if settings.is_cleaned else None,
    )


def _keying(sections: Sections, columns: Columns, readers: Mapping[str, Columns]) -> Keying:
    """A model's own columns count only as a last resort, or adding one would move every row."""
    roles = [(model, role.name) for model in readers for role in sections.kinds[model].roles]
    wanted = {role for _, role in roles}
    # An aligner that is wrongly pointed at plain text must not change what other models read.
    reads_plain_text = any(role == "text" and role not in readers[model] for model, role in roles)
    fallback: Columns = {}
    for mapping in readers.values():
        fallback = mapping | fallback  # The first model that maps a role wins.
    return Keying(
        columns=columns,
        pairs="source" in columns or ("source" in wanted and not reads_plain_text),
        numbers="features" in wanted or not readers,
        fallback=fallback,
    )


def _roles_read(sections: Sections, models: Iterable[str], has_pairs: bool) -> list[Role]:
    roles = [role for model in models for role in sections.kinds[model].roles]
    if has_pairs:
        return [Role("source"), Role("target"), *(role for role in roles if role.name != "text")]
    return [Role("text"), *roles]


def _written_places(sections: Sections, corpus: str) -> list[str]:
    """How the paths start that the project writes, and that the corpus must not read back in."""
    config = sections.config
    places = [f"{config.path}/", f"{config.store_location}/"]
    for export in config.exports.values():
        if corpus not in sections.ancestry(export.corpus):
            continue
        in_folder = ["part-", *(f"{key}=" for key in as_list(export.partition_by))]
        for place in filter(None, [export.to, export.dropped]):
            starts = [""] if format_of(place) else in_folder
            places += [f"{config.locate(place)}/{start}" for start in starts]
            places.append(manifest_location(config.path.parent, place) + "/")
    return places
