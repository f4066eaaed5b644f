"""The overview page: whether all is well, what there is to do, and what changed."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from gramline.evaluation.names import in_a_sentence
from gramline.reports.health.assessment import staleness
from gramline.reports.health.findings import Finding, Health, listed
from gramline.reports.page.wording import anchor, count, is_finite, signed
from gramline.reports.state import ModelHistory, ProjectState
from gramline.reports.tables.records import Row, grouped, rows, where
from gramline.reports.tables.row_counts import RowCounts

MOST_FINDINGS = 6  # Of each kind. A monitor that alerts on every batch must not bury the rest.
MOST_PROMOTIONS = 4  # If there are more routine promotions than this, they share one line.
MOST_RISEN_NGRAMS = 6
WORRYING_REJECTS = 0.05  # The share of rejected rows above which new batches get a warning.
ACTIONS = {  # The tone and the tag of each.
    "promote": ("good", "promoted"),
    "hold": ("warn", "held"),
    "keep": ("quiet", "declined"),
    "rollback": ("quiet", "rolled back"),
    "withdraw": ("bad", "withdrawn"),
}


class Change(NamedTuple):
    tone: str
    tag: str
    subject: str
    link: str
    text: str


def shown_findings(health: Health) -> list[Finding]:
    counts: Counter[str] = Counter()
    shown = []
    for finding in health.findings:
        counts[finding.kind] += 1
        if counts[finding.kind] <= MOST_FINDINGS:
            shown.append(finding)
    return shown


def once_stale(health: Health) -> Health | None:
    """The health that the page's script shows, should the next run be overdue when it is opened."""
    if not (health.last_run and health.stale_at) or health.of_kind("stale"):
        return None
    stale = staleness(health.last_run, health.stale_at, health.command("run"))
    return replace(health, findings=[*health.problems, stale])


def link_of(state: ProjectState, finding: Finding) -> str:
    """The id of the page that says more."""
    if finding.model:
        return anchor(finding.model, "model") if finding.model in state.models else "models"
    if finding.corpus:
        return anchor(finding.corpus, "corpus") if finding.corpus in state.corpora else "corpora"
    return "runs"


def risen_ngrams(state: ProjectState, finding: Finding) -> list[str]:
    """The words that an alerted batch has far more of than usual."""
    moved = [
        row
        for first, *_ in state.alerts
        if first.batch in finding.batches[:1]
        for row in state.moved_ngrams(first.monitor, first.batch)
    ]
    return list(dict.fromkeys(row.ngram for row in moved if has_risen(row)))[:MOST_RISEN_NGRAMS]


def message_of(state: ProjectState, finding: Finding) -> str | None:
    """If corpus text is left out, so is the gate's reason. A hold then shows its figures."""
    if finding.kind != "held" or finding.message or finding.detail:
        return finding.message
    decisions = state.models[finding.model].decisions if finding.model in state.models else []
    return reason_for(decisions[-1]) if decisions else None


def reason_for(decision: Row) -> str:
    """The decision's reason, or its figures where reasons are left out."""
    if decision.reason:
        return str(decision.reason)
    if not is_finite(decision.difference):
        return "The versions were not compared."
    name = in_a_sentence(decision.metric)
    return (
        f"{name[0].upper()}{name[1:]} changed by {signed(decision.difference)} against "
        f"v{decision.champion} (95% interval {signed(decision.low)} to {signed(decision.high)})."
    )


def outcome(model: ModelHistory, decision: Row) -> str:
    """`better`, `worse`, `level` if the interval holds zero, or nothing if none was measured."""
    higher = model.higher_is_better(decision.metric)
    if higher is None or None in (decision.difference, decision.low, decision.high):
        return ""
    if not (decision.low > 0 or decision.high < 0):
        return "level"
    return "better" if (decision.low > 0) == higher else "worse"


def has_risen(moved: Row) -> bool:
    return bool((moved.batch_share or 0) > (moved.reference_share or 0))


def changes(state: ProjectState) -> Iterator[Change]:
    """What happened in and since the last whole run."""
    if not state.runs:
        return
    since = state.recent_runs[0].started
    arrived = state.tables["batches"].filter(pc.field("ingested") >= since)
    for corpus in sorted(arrived["corpus"].unique().to_pylist()):
        yield _arrivals(corpus, where(arrived, corpus=corpus))
    yield from _decisions(state, since)
    written = state.tables["exports"].filter(pc.field("written") >= since)
    for name, writes in grouped(rows(written, "written"), "export").items():
        joined, left = sum(w.joined or 0 for w in writes), sum(w.left or 0 for w in writes)
        text = f"has {count(writes[-1].rows, 'row')}: {joined:,} joined and {left:,} left"
        yield Change("quiet", "exported", name, anchor(name, "export"), text)


def _arrivals(corpus: str, batches: pa.Table) -> Change:
    counts, files = RowCounts.of(batches), count(len(batches["source"].unique()), "file")
    phrases = [f"+{count(counts.kept, 'row')} from {files}"]
    if counts.duplicate:
        phrases.append(count(counts.duplicate, "duplicate"))
    others = {
        "waiting": counts.waiting,
        "dropped by cleaners": counts.cleaned_away,
        "rejected": counts.bad,
        "discarded": counts.discarded,
        "forgotten": counts.forgotten,
    }
    phrases += [f"{amount:,} {fate}" for fate, amount in others.items() if amount]
    is_worrying = counts.bad > WORRYING_REJECTS * counts.read
    tone, tag = ("warn", "rejects") if is_worrying else ("quiet", "ingested")
    return Change(tone, tag, corpus, anchor(corpus, "corpus"), ", ".join(phrases))


def _decisions(state: ProjectState, since: datetime) -> Iterator[Change]:
    """Each model's last decision, if it is that recent."""
    decided = [
        (model, model.decisions[-1])
        for model in state.models.values()
        if model.decisions and model.decisions[-1].decided >= since
    ]
    routine = {
        model.name: outcome(model, last) or ("new" if last.champion is None else "not compared")
        for model, last in decided
        if last.action == "promote" and outcome(model, last) != "worse"
    }
    summarised = routine if len(routine) > MOST_PROMOTIONS else {}
    yield from (_decision(model, last) for model, last in decided if model.name not in summarised)
    if summarised:
        tally = listed(f"{n} {result}" for result, n in Counter(summarised.values()).most_common())
        yield Change("good", "promoted", count(len(summarised), "model"), "models", tally)


def _decision(model: ModelHistory, decision: Row) -> Change:
    text = f"v{decision.challenger}"
    if decision.action == "rollback":
        text = f"to {text}"
    if result := outcome(model, decision):
        against = "level with" if result == "level" else f"{result} than"
        text += f", {against} v{decision.champion}"
        text += f": {in_a_sentence(decision.metric)} {signed(decision.difference)}"
    elif decision.action == "promote":
        text += ", the first version" if decision.champion is None else ", not compared"
    return Change(*ACTIONS[decision.action], model.name, anchor(model.name, "model"), text)
