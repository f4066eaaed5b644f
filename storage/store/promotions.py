"""Recording a decision about a model, and keeping its promoted version at a stable path."""

import msgspec
from msgspec.structs import asdict, replace

from gramline.storage.store.edits import with_plain_rows
from gramline.storage.store.ledger import Change, Decision, Ledger, PromotionState
from gramline.storage.store.objects import Objects


def decided(ledger: Ledger, decision: Decision, question: str | None = None) -> Change:
    """The change that carries out a decision. `question` is given when the gate made it."""
    standing = ledger.standings.get(decision.model, PromotionState())
    promoted, withdrawn = list(standing.promoted), set(standing.withdrawn)
    if decision.action != "hold":
        stepping_back = decision.champion is not None and decision.champion > decision.challenger
        if decision.action == "rollback" or (stepping_back and question is None):
            withdrawn.add(promoted.pop())
        promoted = [number for number in promoted if number != decision.challenger]
        promoted.append(decision.challenger)
        withdrawn.discard(decision.challenger)
    # After a promotion, the same version may come up again against another champion.
    judged = standing.judged if question is None else question * (decision.action == "hold")
    standing = replace(
        standing, promoted=promoted, withdrawn=sorted(withdrawn), judged=judged, decision=decision
    )
    change = Change(Ledger(standings={decision.model: standing}))
    return with_plain_rows(change, {"decisions": [asdict(decision)]})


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
