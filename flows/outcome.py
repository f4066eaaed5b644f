"""What a run did. It imports no Prefect, so a run with nothing to do can return one too."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from gramline.core.errors import GramlineError, InputError
from gramline.core.progress import say
from gramline.reports.health.findings import Health
from gramline.storage.store.ledger import Decision, MonitorResult

MOST_SAID = 10  # How many findings a run prints.


@dataclass
class Outcome:
    steps: list[dict[str, Any]] = field(default_factory=list)  # As in the `runs` table.
    decisions: list[Decision] = field(default_factory=list)
    alerts: list[MonitorResult] = field(default_factory=list)  # Those that this run raised.
    tasks: int = 0  # How many Prefect tasks it ran.
    health: Health = field(default_factory=Health)  # Of the project, as the run left it.

    @property
    def errors(self) -> list[str]:
        return list(dict.fromkeys(step["error"] for step in self.steps if step["error"]))

    @property
    def exit_status(self) -> int:
        return self.health.exit_status

    def say_what_waits(self) -> None:
        """Prints the findings that wait for a person, except failures, which `check` raises."""
        waiting = [finding for finding in self.health.findings if finding.step is None]
        for finding in waiting[:MOST_SAID]:
            say("\n".join(finding.lines()))
        if len(waiting) > MOST_SAID:
            say(f"For the others: {self.health.command('status')}")

    def check(self, wording: Callable[[str], str] = str) -> None:
        """Raises if any step failed or refused its input. The error has this as `outcome`."""
        if self.errors:
            is_refusal = all(step["status"] == "refused" for step in self.steps if step["error"])
            error_class = InputError if is_refusal else GramlineError
            error = error_class("\n".join(map(wording, self.errors)))
            error.outcome = self
            raise error


def state_name(decisions: list[Decision], alerts: list[MonitorResult]) -> str:
    """The name of the state in which Prefect shows a task that did not fail."""
    if any(decision.action in ("hold", "withdraw") for decision in decisions):
        return "Held"
    return "Alerted" if alerts else "Completed"
