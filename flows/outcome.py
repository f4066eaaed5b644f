"""What a run did. It imports no Prefect, so a run with nothing to do can return one too."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from gramline.core.errors import GramlineError, InputError
from gramline.storage.store.ledger import Decision, MonitorResult


@dataclass
class Outcome:
    steps: list[dict[str, Any]] = field(default_factory=list)  # As in the `runs` table.
    decisions: list[Decision] = field(default_factory=list)
    alerts: list[MonitorResult] = field(default_factory=list)  # Those that this run raised.
    tasks: int = 0  # How many Prefect tasks it ran.

    @property
    def errors(self) -> list[str]:
        return list(dict.fromkeys(step["error"] for step in self.steps if step["error"]))

    @property
    def exit_status(self) -> int:
        statuses = {step["status"] for step in self.steps}
        if "failed" in statuses or "refused" in statuses:
            return 1 if "failed" in statuses else 2
        return 0 if state_name(self.decisions, self.alerts) == "Completed" else 3

    def check(self, wording: Callable[[str], str] = str) -> None:
        """Raises if any step failed or refused its input. The error has this as `outcome`."""
        if self.errors:
            kind = InputError if self.exit_status == 2 else GramlineError
            error = kind("\n".join(map(wording, self.errors)))
            error.outcome = self
            raise error


def state_name(decisions: list[Decision], alerts: list[MonitorResult]) -> str:
    """The name of the state in which Prefect shows a task or a run that did not fail."""
    if any(decision.action in ("hold", "withdraw") for decision in decisions):
        return "Held"
    return "Alerted" if alerts else "Completed"
