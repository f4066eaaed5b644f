"""The overview page: whether all is well, what there is to do, and what changed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from gramline.reports.page.wording import anchor, command, count, is_finite, listed, number, signed
from gramline.reports.state import Inputs, ModelHistory, ProjectState
from gramline.reports.tables.records import Row

MOST_FINDINGS = 6  # Of each sort. A monitor that alerts on every batch must not bury the rest.
MOST_PROMOTIONS = 4  # If there are more routine promotions than this, they share one line.
MOST_RISEN_NGRAMS = 6
WORRYING_REJECTS = 0.05  # The share of rejected rows above which new batches get a warning.


class Remedy(NamedTuple):
    when: str
    commands: list[str]


@dataclass
class Finding:
    """Something that waits for a person."""

    tone: str
    tag: str
    title: str
    details: list[str]
    link: str
    remedies: list[Remedy]
    risen_ngrams: list[str] = field(default_factory=list)


class Change(NamedTuple):
    tone: str
    tag: str
    subject: str
    link: str
    text: str


class Headline(NamedTuple):
    tone: str
    text: str


def headline(state: ProjectState) -> Headline:
    held = [model for model in state.models.values() if model.held]
    missing = [model for model in state.models.values() if model.is_missing]
    problems = [
        count(amount, one, many)
        for amount, one, many in (
            (len(state.failures), "step failed", "steps failed"),
            (len(state.alerts), "alert is open", "alerts are open"),
            (len(held), "model is held", "models are held"),
            (len(missing), "model has no version in use", "models have no version in use"),
        )
        if amount
    ]
    if problems:
        return Headline("bad" if state.failures or missing else "warn", listed(problems))
    if not (state.runs or state.models or state.batches):
        return Headline("quiet", "Nothing has run yet")
    return Headline("good", "All is well")


def findings(state: ProjectState) -> list[Finding]:
    """Failures come first, and alerts before the models that they hold back."""
    waiting = [_failure(step) for step in state.failures[:MOST_FINDINGS]]
    waiting += [_alert(state, measures) for measures in state.alerts[::-1][:MOST_FINDINGS]]
    for model in state.models.values():
        if model.held:
            waiting.append(_hold(state, model, model.held))
        elif model.is_missing:
            waiting.append(_missing_version(model))
    return waiting


def _failure(step: Row) -> Finding:
    refused = step.status == "refused"
    title = f"The {step.step} step {'refused its input' if refused else 'failed'}"
    when = "Once the input is right" if refused else "To try again"
    return Finding(
        tone="bad",
        tag=step.status,
        title=f"{title} for {step.target}" if step.target else title,
        details=[step.error] if step.error else [],
        link="runs",
        remedies=[Remedy(when, [command("run")])],
    )


def _alert(state: ProjectState, measures: list[Row]) -> Finding:
    first = measures[0]
    moved = state.moved_ngrams(first.monitor, first.batch)
    acknowledge = command("acknowledge", first.corpus, "--batch", first.batch)
    discard = command("discard", first.corpus, "--batch", first.batch)
    return Finding(
        tone="warn",
        tag="alert",
        title=f"{file_name(first.source)} in {first.corpus} is unlike the usual data",
        details=[
            f"{m.measure} is {number(m.value, 3)} "
            f"(usually {number(m.reference, 3)}, limit {number(m.threshold, 3)})"
            for m in measures
        ],
        link=anchor(first.corpus, "corpus"),
        remedies=[
            Remedy("If it is fine", [acknowledge, command("run")]),
            Remedy("If it is junk", [discard, command("run")]),
        ],
        risen_ngrams=[m.ngram for m in moved if m.ngram and has_risen(m)][:MOST_RISEN_NGRAMS],
    )


def _hold(state: ProjectState, model: ModelHistory, held: Row) -> Finding:
    decisions = [d for d in model.decisions if d.challenger == held.version][-1:]
    details, inputs = [reason_for(decision) for decision in decisions], Inputs.of(held)
    unexplained = not any(decision.reason for decision in decisions)
    if unexplained and any(inputs.has(measures[0].batch) for measures in state.alerts):
        details.append("It was trained on a batch with an open alert.")
    serving = f"v{model.promoted.version} stays in use" if model.promoted else "none is in use"
    return Finding(
        tone="warn",
        tag="held",
        title=f"{model.name} v{held.version} is held, and {serving}",
        details=details,
        link=anchor(model.name, "model"),
        remedies=[Remedy("To use it anyway", [command("promote", f"{model.name}@{held.version}")])],
    )


def _missing_version(model: ModelHistory) -> Finding:
    return Finding(
        tone="bad",
        tag=model.latest.status,
        title=f"{model.name} has no version in use",
        details=[f"Its newest, v{model.latest.version}, is {model.latest.status}."],
        link=anchor(model.name, "model"),
        remedies=[Remedy("To train another", [command("run")])],
    )


def reason_for(decision: Row) -> str:
    """The decision's reason, or its figures where reasons are left out."""
    if decision.reason:
        return str(decision.reason)
    if not is_finite(decision.difference):
        return "The versions were not compared."
    return (
        f"{decision.metric} changed by {signed(decision.difference)} against "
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


def file_name(source: str) -> str:
    return source.rstrip("/").rpartition("/")[2]


def changes(state: ProjectState) -> Iterator[Change]:
    """What happened in and since the last whole run."""
    if not state.runs:
        return
    since = state.recent_runs[0].started
    for corpus, batches in state.batches.items():
        if new := [batch for batch in batches if batch.ingested >= since]:
            yield _arrivals(corpus, new)
    decided = [
        (m, d) for m in state.models.values() for d in m.decisions[-1:] if d.decided >= since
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
    steps = [step for run in state.recent_runs for step in run.steps if step.status == "done"]
    for target, step in {step.target: step for step in steps if step.step == "export"}.items():
        yield Change("quiet", "exported", target, "runs", count(step.rows, "row"))


def _arrivals(corpus: str, batches: list[Row]) -> Change:
    kept, duplicate, rejected = (
        sum(getattr(batch, column) for batch in batches)
        for column in ("rows_kept", "rows_duplicate", "rows_rejected")
    )
    text = f"+{count(kept, 'row')} from {count(len({b.source for b in batches}), 'file')}"
    if duplicate:
        text += f", {count(duplicate, 'duplicate')}"
    if dropped := sum(batch.dropped or 0 for batch in batches):
        text += f", {dropped:,} dropped by cleaners"
    if rejected := rejected - dropped:
        text += f", {rejected:,} rejected"
    worrying = rejected > WORRYING_REJECTS * (kept + duplicate + dropped + rejected)
    tone, tag = ("warn", "rejects") if worrying else ("quiet", "ingested")
    return Change(tone, tag, corpus, anchor(corpus, "corpus"), text)


ACTIONS = {  # The tone and the tag of each.
    "promote": ("good", "promoted"),
    "hold": ("warn", "held"),
    "rollback": ("quiet", "rolled back"),
    "withdraw": ("bad", "withdrawn"),
}


def _decision(model: ModelHistory, decision: Row) -> Change:
    text = f"v{decision.challenger}"
    if decision.action == "rollback":
        text = f"to {text}"
    if result := outcome(model, decision):
        against = "level with" if result == "level" else f"{result} than"
        text += f", {against} v{decision.champion}"
        text += f" ({decision.metric} {signed(decision.difference)})"
    elif decision.action == "promote":
        text += ", the first version" if decision.champion is None else ", not compared"
    return Change(*ACTIONS[decision.action], model.name, anchor(model.name, "model"), text)
