"""What a run did. It imports no Prefect, so a run with nothing to do can return one too."""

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
        held = any(decision.action == "hold" for decision in self.decisions)
        return 3 if held or self.alerts else 0

    def checked(self) -> "Outcome":
        """Raises if any step failed or refused its input. The error has this as `outcome`."""
        if not self.errors:
            return self
        error = (InputError if self.exit_status == 2 else GramlineError)("\n".join(self.errors))
        error.outcome = self
        raise error
