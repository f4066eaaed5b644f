"""Recording a decision about a model, and keeping its promoted version at a stable path."""

import time
from collections.abc import Collection

import msgspec
from msgspec.structs import asdict, replace

from gramline.storage.store.edits import with_plain_rows
from gramline.storage.store.ledger import Change, Decision, Ledger, PromotionState, Version
from gramline.storage.store.objects import Objects

_SETTINGS = ("kind", "parameters", "columns", "sides")  # The inputs that only a user changes.


def decided(
    ledger: Ledger,
    decision: Decision,
    comparison_id: str | None = None,
    state: PromotionState | None = None,
) -> Change:
    """The change that carries out a decision.

    The gate gives the `comparison_id` that it answered, and the `state` that it wants to keep. A
    person's decision has neither, and makes the chosen version the gate's new baseline.
    """
    by_person = comparison_id is None
    before = ledger.promotion_state(decision.model)
    state = state or PromotionState(baseline=decision.challenger)
    promoted, rolled_back = list(before.promoted), set(before.rolled_back)
    if decision.action != "hold":
        going_back = decision.champion is not None and decision.champion > decision.challenger
        if decision.action == "rollback" or (going_back and by_person):
            rolled_back.add(promoted.pop())
        promoted = [number for number in promoted if number != decision.challenger]
        promoted.append(decision.challenger)
        rolled_back.discard(decision.challenger)
    if comparison_id is None:
        judged = before.judged
    elif decision.action == "hold":
        judged = comparison_id
    else:
        judged = ""  # A version that was held may now come up against the new champion.
    state = replace(
        state, promoted=promoted, rolled_back=sorted(rolled_back), judged=judged, decision=decision
    )
    return _recorded(decision, state)


def withdrawn(ledger: Ledger, champion: Version, reason: str) -> Change:
    """Takes an unfit champion out of service. The last promoted version that is fit takes over."""
    state, set_aside = ledger.promotion_state(champion.model), ledger.set_aside()
    versions = [ledger.versions[f"{champion.model}@{number}"] for number in state.promoted]
    fit = [v.number for v in versions if v.folder and not is_unfit(ledger, v, set_aside)]
    if fit:
        reason += f" Version {fit[-1]} is back in service."
    decision = Decision(
        champion.model, time.time(), champion.number, champion.number, "withdraw", reason
    )
    state = replace(state, promoted=fit, judged="", decision=decision, baseline=None, loss=0)
    return _recorded(decision, state)


def kept(ledger: Ledger, model: str, reason: str, judged: str | None = None) -> Change:
    """Closes a hold or a withdrawal, and leaves the version in service as it is."""
    state = ledger.promotion_state(model)
    assert state.decision
    champion, challenger = state.promoted[-1], state.decision.challenger
    decision = Decision(model, time.time(), champion, challenger, "keep", reason)
    state = replace(state, decision=decision, judged=state.judged if judged is None else judged)
    return _recorded(decision, state)


def _recorded(decision: Decision, state: PromotionState) -> Change:
    change = Change(Ledger(promotion_states={decision.model: state}))
    return with_plain_rows(change, {"decisions": [asdict(decision)]})


def open_hold(ledger: Ledger, model: str) -> Decision | None:
    """The last decision, if it holds a version that a person could still promote."""
    decision = ledger.promotion_state(model).decision
    if decision is None or decision.action != "hold":
        return None
    version = ledger.versions[f"{model}@{decision.challenger}"]
    discarded = ledger.discarded()
    return decision if version.folder and not is_unfit(ledger, version, discarded) else None


def differ_in_settings(one: Version, other: Version) -> bool:
    return any(one.inputs.get(key) != other.inputs.get(key) for key in _SETTINGS)


def is_unfit(ledger: Ledger, version: Version, set_aside: Collection[int]) -> bool:
    """Whether it, or a version inside it, saw rows that are forgotten or set aside."""
    return (
        version.revoked
        or any(map(version.saw, set_aside))
        or any(is_unfit(ledger, ledger.versions[key], set_aside) for key in version.uses.values())
    )


def link_current(objects: Objects, ledger: Ledger, model: str) -> None:
    """`current/MODEL.json` says where the version is. In a folder, `current/MODEL` links to it."""
    version, pointer = ledger.current(model), f"current/{model}.json"
    if version is None or version.folder is None:
        objects.link(f"current/{model}", None)
        objects.delete([pointer])
        return
    content = msgspec.json.encode({"version": version.number, "folder": version.folder})
    objects.link(f"current/{model}", version.folder)
    if objects.get(pointer) != content:
        objects.put(pointer, content)
