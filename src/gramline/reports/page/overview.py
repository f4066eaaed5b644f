"""The morning's questions: is all well, what changed, and what is there to do?"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gramline.reports.page.wording import anchor, command, count, finite, listed, number, signed
from gramline.reports.state import History, Inputs, ProjectState
from gramline.reports.tables.records import Row, rows

MOST_FINDINGS = 6  # Of each sort. A monitor that alerts on every batch must not bury the rest.
MOST_PROMOTIONS = 4  # More routine ones than this share a line.
WORRYING_REJECTS = 0.05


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
    words: list[str]  # The n-grams that rose most.


class Change(NamedTuple):
    tone: str
    tag: str
    subject: str
    link: str
    text: str


class Verdict(NamedTuple):
    tone: str
    headline: str


def verdict(standing: ProjectState) -> Verdict:
    held = [model for model in standing.models.values() if model.held]
    bare = [model for model in standing.models.values() if model.is_missing]
    problems = [
        count(amount, one, many)
        for amount, one, many in (
            (len(standing.failures), "step failed", "steps failed"),
            (len(standing.alerts), "alert is open", "alerts are open"),
            (len(held), "model is held", "models are held"),
            (len(bare), "model has no version in use", "models have no version in use"),
        )
        if amount
    ]
    if problems:
        return Verdict("bad" if standing.failures or bare else "warn", listed(problems))
    if not (standing.runs or standing.models or standing.batches):
        return Verdict("quiet", "Nothing has run yet")
    return Verdict("good", "All is well")


def findings(standing: ProjectState) -> list[Finding]:
    """Failures come first, and alerts before the models that they hold back."""
    found = [_failure(step) for step in standing.failures[:MOST_FINDINGS]]
    found += [_alert(standing, measures) for measures in standing.alerts[::-1][:MOST_FINDINGS]]
    for model in standing.models.values():
        if model.held:
            found.append(_hold(standing, model, model.held))
        elif model.is_missing:
            found.append(_unserved(model))
    return found


def _failure(step: Row) -> Finding:
    refused = step.status == "refused"
    return Finding(
        "bad",
        step.status,
        f"The {step.step} step {'refused its input' if refused else 'failed'}"
        + (f" for {step.target}" if step.target else ""),
        [step.error] if step.error else [],
        "runs",
        [Remedy("Once the input is right" if refused else "To try again", [command("run")])],
        [],
    )


def _alert(standing: ProjectState, measures: list[Row]) -> Finding:
    first = measures[0]
    moved = rows(standing.tables["moved"], "contribution", monitor=first.monitor, batch=first.batch)
    return Finding(
        "warn",
        "alert",
        f"{file_name(first.source)} in {first.corpus} is unlike the usual data",
        [
            f"{m.measure} is {number(m.value, 3)} "
            f"(usually {number(m.reference, 3)}, limit {number(m.threshold, 3)})"
            for m in measures
        ],
        anchor(first.corpus, "corpus"),
        [
            Remedy(
                "If it is fine", [command("acknowledge", first.monitor, "--batch", first.batch)]
            ),
            Remedy(
                "If it is junk",
                [command("forget", first.corpus, "--source", first.source), command("run")],
            ),
        ],
        [m.ngram for m in moved[::-1] if m.ngram and has_risen(m)][:6],
    )


def _hold(standing: ProjectState, model: History, held: Row) -> Finding:
    decisions = [d for d in model.decisions if d.challenger == held.version][-1:]
    details, inputs = [explain(decision) for decision in decisions], Inputs.of(held)
    unexplained = not any(decision.reason for decision in decisions)
    if unexplained and any(inputs.has(measures[0].batch) for measures in standing.alerts):
        details.append("It was trained on a batch with an open alert.")
    serving = f"v{model.promoted.version} stays in use" if model.promoted else "none is in use"
    return Finding(
        "warn",
        "held",
        f"{model.name} v{held.version} is held, and {serving}",
        details,
        anchor(model.name, "model"),
        [Remedy("To use it anyway", [command("promote", f"{model.name}@{held.version}")])],
        [],
    )


def _unserved(model: History) -> Finding:
    return Finding(
        "bad",
        model.latest.status,
        f"{model.name} has no version in use",
        [f"Its newest, v{model.latest.version}, is {model.latest.status}."],
        anchor(model.name, "model"),
        [Remedy("To train another", [command("run")])],
        [],
    )


def explain(decision: Row) -> str:
    """The decision's reason, or its figures where reasons are left out."""
    if decision.reason:
        return str(decision.reason)
    if not finite(decision.difference):
        return "The versions were not compared."
    return (
        f"{decision.metric} changed by {signed(decision.difference)} against "
        f"v{decision.champion} (95% interval {signed(decision.low)} to {signed(decision.high)})."
    )


def outcome(model: History, decision: Row) -> str:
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


def changes(standing: ProjectState) -> Iterator[Change]:
    """What happened in and since the last whole run."""
    if not standing.runs:
        return
    since = standing.recent_runs[0].started
    for corpus, batches in standing.batches.items():
        if new := [batch for batch in batches if batch.ingested >= since]:
            yield _arrivals(corpus, new)
    decided = [
        (m, d) for m in standing.models.values() for d in m.decisions[-1:] if d.decided >= since
    ]
    routine = {
        model.name: outcome(model, last) or ("new" if last.champion is None else "not compared")
        for model, last in decided
        if last.action == "promote" and outcome(model, last) != "worse"
    }
    folded = routine if len(routine) > MOST_PROMOTIONS else {}
    yield from (_decision(model, last) for model, last in decided if model.name not in folded)
    if folded:
        tally = listed(f"{n} {result}" for result, n in Counter(folded.values()).most_common())
        yield Change("good", "promoted", count(len(folded), "model"), "models", tally)
    steps = [step for run in standing.recent_runs for step in run.steps if step.status == "done"]
    for target, step in {step.target: step for step in steps if step.step == "export"}.items():
        yield Change("quiet", "exported", target, "runs", count(step.rows, "row"))


def _arrivals(corpus: str, batches: list[Row]) -> Change:
    kept, repeated, rejected = (
        sum(getattr(batch, column) for batch in batches)
        for column in ("rows_kept", "rows_duplicate", "rows_rejected")
    )
    text = f"+{count(kept, 'row')} from {count(len({b.source for b in batches}), 'file')}"
    text += f", {count(repeated, 'duplicate')}" * bool(repeated)
    text += f", {rejected:,} rejected" * bool(rejected)
    worrying = rejected > WORRYING_REJECTS * (kept + repeated + rejected)
    tone, tag = ("warn", "rejects") if worrying else ("quiet", "ingested")
    return Change(tone, tag, corpus, anchor(corpus, "corpus"), text)


ACTIONS = {
    "promote": ("good", "promoted"),
    "hold": ("warn", "held"),
    "rollback": ("quiet", "rolled back"),
}


def _decision(model: History, decision: Row) -> Change:
    text = f"{'to ' * (decision.action == 'rollback')}v{decision.challenger}"
    if result := outcome(model, decision):
        against = "level with" if result == "level" else f"{result} than"
        text += f", {against} v{decision.champion}"
        text += f" ({decision.metric} {signed(decision.difference)})"
    elif decision.action == "promote":
        text += ", the first version" if decision.champion is None else ", not compared"
    return Change(*ACTIONS[decision.action], model.name, anchor(model.name, "model"), text)
