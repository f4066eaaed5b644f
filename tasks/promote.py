"""The gate: a challenger is promoted unless it is worse than the champion on the same rows."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from gramline.core.batches import Spool
from gramline.core.errors import InputError
from gramline.models import operations
from gramline.models.contract import Model, Worse
from gramline.storage.store.ledger import Change, Decision, Ledger, Version
from gramline.storage.store.parts import BATCH
from gramline.storage.store.promotions import decided, link_current
from gramline.storage.store.store import Conflict
from gramline.tasks.evaluate import main_metric
from gramline.tasks.plan.training import Recipe, alerts_behind
from gramline.tasks.step import commit, step
from gramline.workspace.datasets import training_rows
from gramline.workspace.workspace import Workspace


@step
def promote(
    workspace: Workspace, seen: Ledger, recipe: Recipe, version: Version, question: str
) -> Decision:
    champion = seen.current(version.model)
    verdict = _judge(workspace, seen, recipe, version, champion)
    decision = Decision(
        version.model, time.time(), getattr(champion, "number", None), version.number, **verdict
    )

    def decide(ledger: Ledger) -> Change:
        if ledger.standings.get(version.model) != seen.standings.get(version.model):
            raise Conflict("The promoted version changed during the comparison. Run again.")
        return decided(ledger, decision, question)

    link_current(workspace.objects, commit(workspace, seen, decide), version.model)
    return decision


def _judge(
    workspace: Workspace, ledger: Ledger, recipe: Recipe, version: Version, champion: Version | None
) -> dict[str, Any]:
    alerts = alerts_behind(ledger, version)
    files = ", ".join(dict.fromkeys(ledger.batches[str(alert.batch)].name for alert in alerts))
    # Holding the successor would keep the forgotten rows in service.
    if champion and champion.revoked:
        despite = f", despite the open alert on {files}" if alerts else ""
        return _ungated(f"version {champion.number} was revoked{despite}")
    if alerts:
        return _hold(
            f"It was trained on {files}, under an open alert. Forget that batch, "
            "acknowledge the alert, or promote this version."
        )
    if champion is None:
        return _ungated("it is the first version")
    new, old = workspace.model(version), workspace.model(champion)
    lossy = [{k: v for k, v in model.params.lossy().items() if v} for model in (new, old)]
    if changed := sorted({key for key, _ in lossy[0].items() ^ lossy[1].items()}):
        return _hold(
            f"{', '.join(changed)} changed, so the two see different text and cannot be compared. "
            "Promote this version if that is intended."
        )
    try:
        if type(new) is type(old):
            new, old = new.contenders(old, training_rows(workspace, recipe))
        verdicts = [
            verdict
            for title, corpus, rows in _trials(workspace, ledger, recipe, version, champion)
            if (verdict := _compare(workspace, version.model, new, old, title, corpus, rows))
        ]
    except Worse as error:
        return _hold(str(error))
    except InputError as error:
        return _ungated(f"the two cannot be compared: {str(error).splitlines()[0].rstrip('.')}")
    if not verdicts:
        return _ungated("no held-out rows give a metric that both have")
    return next((verdict for verdict in verdicts if verdict["action"] == "hold"), verdicts[0])


def _hold(reason: str) -> dict[str, Any]:
    return {"action": "hold", "reason": reason}


def _ungated(cause: str) -> dict[str, Any]:
    return {"action": "promote", "reason": f"Ungated, since {cause}."}


def _trials(
    workspace: Workspace, ledger: Ledger, recipe: Recipe, version: Version, champion: Version
) -> Iterator[tuple[str, str, Iterable[pa.RecordBatch]]]:
    """The sets of rows that a challenger must hold its own on.

    A flood of junk also fills the held-out split, so the champion's older rows count apart.
    """
    spec = workspace.config.models[version.model]
    # Once rows have changed sides, the champion has trained on those that are now held out.
    if spec.corpus and version.inputs["sides"] == champion.inputs["sides"]:
        held_out = Spool(workspace.held_out(recipe.views, version, champion))
        yield "the held-out rows", spec.corpus, held_out
        numbers = {view.batch.number for view in recipe.views}
        older = [number for number in numbers if champion.saw(number)]
        if 0 < len(older) < len(numbers):
            rows = (batch.filter(np.isin(batch[BATCH], older)) for batch in held_out)
            yield "the champion's older held-out rows", spec.corpus, rows
    if pinned := spec.gate.corpus:
        yield f"the corpus {pinned}", pinned, workspace.rows(workspace.views(ledger, pinned))


def _compare(
    workspace: Workspace,
    name: str,
    new: Model[Any],
    old: Model[Any],
    title: str,
    corpus: str,
    rows: Iterable[pa.RecordBatch],
) -> dict[str, Any] | None:
    gate, columns = workspace.config.models[name].gate, workspace.columns(name, corpus)
    rows = rows if isinstance(rows, Spool) else Spool(rows)
    ours, theirs = (operations.evaluate(model, rows, columns) for model in (new, old))
    metric = main_metric(theirs.measured, gate.metric)
    if metric is None or metric not in new.metrics:
        return None
    scored = ours.counted[metric.name], theirs.counted[metric.name]
    if scored[0] < (1 - gate.tolerance) * scored[1]:
        return _hold(f"On {title}, it scores {scored[0]:,} rows and the champion {scored[1]:,}.")
    difference = ours.minus(theirs, metric)
    sign = -1 if metric.higher_is_better else 1
    before, after = float(metric.of(theirs.totals)), float(metric.of(ours.totals))
    beyond_tolerance = sign * difference.value > gate.tolerance * abs(before)
    beyond_chance = min(sign * difference.low, sign * difference.high) > 0
    worse = beyond_tolerance and beyond_chance
    if worse:
        finding = f"is worse by more than the tolerance of {gate.tolerance:.2%}"
    elif beyond_tolerance:
        finding = "is worse by no more than chance explains"
    else:
        finding = "is better" if sign * difference.value < 0 else "is within the tolerance"
    return {
        "action": "hold" if worse else "promote",
        "reason": f"On {title}, {metric.name} {finding}: {after:.5g} against {before:.5g}.",
        "gated": True,
        "metric": metric.name,
        "difference": difference.value,
        "low": difference.low,
        "high": difference.high,
    }
