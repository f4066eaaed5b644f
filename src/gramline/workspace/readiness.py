"""Work that reads a corpus waits until every earlier step has been through its rows."""

import time

from gramline.core.errors import GramlineError
from gramline.core.identity import content_identity, identity
from gramline.core.memo import each, remembered
from gramline.storage.store.ledger import Batch, Ledger, MonitorResult, Scores, Version
from gramline.storage.store.promotions import is_unfit
from gramline.storage.store.views import View, ids_of, lack_duplicates, part_ids_of
from gramline.workspace.conditions import files_identity, reads_clock
from gramline.workspace.days import DAY_SECONDS
from gramline.workspace.items import ProjectCorpus, ProjectModel


class Waiting(GramlineError):
    """A step cannot start yet, which is no failure."""


class Stuck(Waiting):
    """A step waits for something that no run will bring until a person acts."""


def unsketched(ledger: Ledger, corpus: ProjectCorpus) -> list[View]:
    """The parts whose near copies have yet to be put on one side of the split."""
    batches = corpus.kept_batches(ledger)
    needs_split = any(not model.kind.holds_rows for model in corpus.models)
    if not needs_split or corpus.settings.split.shares()[0] >= 1:
        return []
    sketched = {part for record in ledger.sketches.values() for part in record.parts}
    views = corpus.whole_parts(batches)
    views = [v for v, part in zip(views, part_ids_of(views), strict=True) if part not in sketched]
    return views if views and input_column(corpus, batches) else []


def input_column(corpus: ProjectCorpus, batches: list[Batch]) -> str | None:
    """The text that decides a row's split."""
    roles = ("source",) if corpus.keying.pairs else ("text", "source")
    return next(filter(None, (corpus.column_for(role, batches) for role in roles)), None)


def fit_champion(ledger: Ledger, model: str) -> Version | None:
    """The promoted version, unless it saw rows that are now forgotten or set aside, or is lost."""
    version = ledger.current(model)
    if version is None or version.folder is None:
        return None
    return None if is_unfit(ledger, version, ledger.set_aside()) else version


def _in_service(ledger: Ledger, model: ProjectModel) -> Version:
    if (version := fit_champion(ledger, model.name)) is None:
        raise Stuck(f"{model.name} has no version in service. See `gramline status`")
    return version


def check_stored(ledger: Ledger, corpus: ProjectCorpus) -> None:
    """Raises Waiting unless its rows have been hashed and cleaned as the settings now ask."""
    raw = corpus.raw
    if _keyings(raw.present_batches(ledger)) - {raw.keyed_identity}:
        raise Waiting(f"the rows of {raw.name} have not been hashed under its new settings")
    if corpus.chain and ledger.done.get(f"clean:{corpus.name}") != cleaning_state(ledger, corpus):
        raise Waiting(f"the rows of {corpus.name} have not been cleaned")


@remembered
def _keyings(batches: list[Batch]) -> set[str]:
    return {batch.keyed for batch in batches}


def cleaning_input(ledger: Ledger, corpus: ProjectCorpus) -> list[View]:
    """The views that a corpus's cleaners read. It raises Waiting while those are not ready."""
    if corpus.upstream is None:
        check_stored(ledger, corpus.raw)
        batches = corpus.raw.present_batches(ledger) + corpus.raw.trusted_batches(ledger)
        return corpus.raw.whole_parts({batch.number: batch for batch in batches}.values())
    views = corpus.upstream.trusted_views(ledger)
    check_ready(ledger, corpus.upstream, views)
    if views:
        check_scored(ledger, corpus.scoring_models, corpus.upstream, views, with_buckets=True)
    return views


def cleaning_models(ledger: Ledger, corpus: ProjectCorpus) -> dict[str, Version]:
    models = (*corpus.opened_models, *corpus.scoring_models)
    return {model.name: _in_service(ledger, model) for model in models}


def cleaning_surroundings(ledger: Ledger, corpus: ProjectCorpus) -> str:
    """The identity of all that a corpus's cleaners read besides their settings and the rows."""
    assert corpus.chain
    versions = cleaning_models(ledger, corpus)
    paths = [corpus.folder / name for name in corpus.chain.models if name not in versions]
    scored = corpus.upstream or corpus
    return identity(
        [(version.key, ledger.bucket_thresholds.get(version.key)) for version in versions.values()],
        [model.score_identity(scored) for model in corpus.scoring_models],
        [content_identity(path) for path in paths if path.exists()],
        files_identity(corpus.chain.expressions, corpus.folder),
        reads_clock(corpus.chain.expressions) and int(time.time() // DAY_SECONDS),
    )


def cleaning_state(ledger: Ledger, corpus: ProjectCorpus) -> str:
    """An identity that changes whenever any part may have to be cleaned."""
    assert corpus.chain
    views = cleaning_input(ledger, corpus)
    surroundings = cleaning_surroundings(ledger, corpus) if views else None
    blocks = list(ledger.blocks_of(corpus.root.name))
    return identity(
        corpus.chain_identity, corpus.keyed_identity, surroundings, ids_of(views), blocks
    )


def check_ready(ledger: Ledger, corpus: ProjectCorpus, views: list[View]) -> None:
    """Raises Waiting unless the rows are stored, monitored and deduplicated."""
    check_stored(ledger, corpus)
    batches = corpus.present_batches(ledger)
    for monitor in corpus.monitor_names:
        if not all(monitor_results(ledger, monitor, batches)):
            raise Waiting(f"the monitor {monitor} has not seen every batch")
    if lack_duplicates(views):
        raise Waiting(f"the duplicates of {corpus.name} are not known")


def monitor_results(
    ledger: Ledger, monitor: str, batches: list[Batch]
) -> list[MonitorResult | None]:
    """What a monitor found in each of the batches, if it has seen it."""
    return _monitor_results(monitor, batches.copy(), ledger.monitor_results).copy()


@remembered
def _monitor_results(
    monitor: str, batches: list[Batch], results: dict[str, MonitorResult]
) -> list[MonitorResult | None]:
    return list(map(results.get, each(_result_key, batches, shared=(monitor,))))


def _result_key(monitor: str, batch: Batch) -> str:
    return f"{monitor}:{batch.number}"


def unscored(
    ledger: Ledger, model: ProjectModel, corpus: ProjectCorpus, views: list[View]
) -> list[View]:
    """The views that the version in service has not scored."""
    if (version := fit_champion(ledger, model.name)) is None:
        return []
    return _unscored(version.key, model.score_identity(corpus), views.copy(), ledger.scores).copy()


@remembered
def _unscored(
    version: str, wanted: str, views: list[View], scores: dict[str, Scores]
) -> list[View]:
    records = map(scores.get, each(_scores_key, part_ids_of(views), shared=(version,)))
    return [view for view, r in zip(views, records, strict=True) if not r or r.settings != wanted]


def _scores_key(version: str, part: str) -> str:
    return f"{version}:{part}"


def check_scored(
    ledger: Ledger,
    models: list[ProjectModel],
    corpus: ProjectCorpus,
    views: list[View],
    with_buckets: bool,
) -> None:
    for model in models:
        version = _in_service(ledger, model)
        if unscored(ledger, model, corpus, views):
            raise Waiting(f"{model.name} has not scored every row")
        if with_buckets and model.spec.buckets and version.key not in ledger.bucket_thresholds:
            raise Waiting(f"{model.name} has no buckets")
