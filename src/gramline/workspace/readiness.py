"""Work that reads a corpus waits until every earlier step has been through its rows."""

from gramline.core.errors import GramlineError
from gramline.storage.store.ledger import Batch, Ledger, Version
from gramline.storage.store.promotions import is_unfit
from gramline.storage.store.views import View, lack_duplicates
from gramline.workspace.batches import present_batches
from gramline.workspace.items import ProjectCorpus, ProjectModel


class Waiting(GramlineError):
    """A step cannot start yet, which is no failure."""


class Stuck(Waiting):
    """A step waits for something that no run will bring until a person acts."""


def kept_batches(ledger: Ledger, corpus: str) -> list[Batch]:
    """The batches that are in the corpus, or may come back into it."""
    return [b for b in ledger.batches_of(corpus) if not b.retired or (b.replaced_by and b.parts)]


def unsketched(ledger: Ledger, corpus: ProjectCorpus) -> list[View]:
    """The parts whose near copies have yet to be put on one side of the split."""
    batches = kept_batches(ledger, corpus.name)
    if not corpus.models or corpus.settings.split.shares()[0] >= 1:
        return []
    sketched = {part for record in ledger.sketches.values() for part in record.parts}
    views = [view for view in corpus.whole_parts(batches) if view.part.id not in sketched]
    return views if views and input_column(corpus, batches) else []


def input_column(corpus: ProjectCorpus, batches: list[Batch]) -> str | None:
    """The text that decides a row's split."""
    roles = ("source",) if corpus.keying.pairs else ("text", "source")
    return next(filter(None, (corpus.column_for(role, batches) for role in roles)), None)


def fit_champion(ledger: Ledger, model: str) -> Version | None:
    """The promoted version, unless it saw rows that are now forgotten or set aside."""
    version = ledger.current(model)
    return None if version is None or is_unfit(ledger, version, ledger.set_aside()) else version


def check_keyed(corpus: ProjectCorpus, batches: list[Batch]) -> None:
    if any(batch.keyed != corpus.keyed_identity and not batch.retired for batch in batches):
        raise Waiting(f"the rows of {corpus.name} have not been hashed under its new settings")


def check_ready(ledger: Ledger, corpus: ProjectCorpus, views: list[View]) -> None:
    """If an earlier step has failed, no row goes on without it."""
    batches = present_batches(ledger, corpus.name)
    check_keyed(corpus, batches)
    for monitor in corpus.monitor_names:
        if any(f"{monitor}:{batch.number}" not in ledger.watches for batch in batches):
            raise Waiting(f"the monitor {monitor} has not seen every batch")
    if lack_duplicates(views):
        raise Waiting(f"the duplicates of {corpus.name} are not known")


def unscored(
    ledger: Ledger, model: ProjectModel, corpus: ProjectCorpus, views: list[View]
) -> list[View]:
    """The views that the version in service has not scored."""
    if (version := fit_champion(ledger, model.name)) is None:
        return []
    wanted = model.score_identity(corpus)
    records = (ledger.scores_of(version, view.part) for view in views)
    return [view for view, r in zip(views, records, strict=True) if not r or r.settings != wanted]


def check_scored(
    ledger: Ledger,
    models: list[ProjectModel],
    corpus: ProjectCorpus,
    views: list[View],
    with_buckets: bool,
) -> None:
    for model in models:
        if (version := fit_champion(ledger, model.name)) is None:
            raise Stuck(f"{model.name} has no version in service. See `gramline status`")
        if unscored(ledger, model, corpus, views):
            raise Waiting(f"{model.name} has not scored every row")
        if with_buckets and model.spec.buckets and version.key not in ledger.cuts:
            raise Waiting(f"{model.name} has no buckets")
