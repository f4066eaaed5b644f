"""A project's health: its findings, and the headline, exit status and state that follow."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

Row = dict[str, Any]
_AS_JSON = ("batches", "remedies")  # The fields that the tables hold as JSON text.
_TIMES = ("since", "last_run", "stale_at")
# A file's name or a row must not move the cursor, start a line or turn the text around.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class Kind(NamedTuple):
    exit_status: int  # With 0 it is a reminder, and all is still well.
    state: str  # What Prefect calls a run that did its work and leaves this behind.
    one: str  # What the headline says of one such finding,
    many: str  # and of several, with {} for their number.
    is_sent: bool = True  # Whether the webhook is told. It is not of what a person has just done.


KINDS = {  # The gravest first.
    "failed": Kind(1, "Failing", "1 step failed", "{} steps failed"),
    "behind": Kind(1, "Failing", "1 feed is behind", "{} feeds are behind"),
    "interrupted": Kind(1, "Failing", "1 run was interrupted", "{} runs were interrupted"),
    "refused": Kind(2, "Failing", "1 input was refused", "{} inputs were refused"),
    "alert": Kind(3, "Alerted", "1 alert is open", "{} alerts are open"),
    "truncated": Kind(3, "Alerted", "1 file is cut short", "{} files are cut short"),
    "stalled": Kind(3, "Alerted", "1 mirror waits for a shard", "{} mirrors wait for a shard"),
    "held": Kind(3, "Held", "1 model is held", "{} models are held"),
    "withdrawn": Kind(3, "Held", "1 model was withdrawn", "{} models were withdrawn"),
    "untrained": Kind(
        3, "Waiting", "1 model is untrained", "{} models are untrained", is_sent=False
    ),
    "outdated": Kind(
        3, "Waiting", "1 change waits for a run", "{} changes wait for a run", is_sent=False
    ),
    "stale": Kind(3, "Waiting", "runs have stopped", "", is_sent=False),
    "unerased": Kind(0, "Completed", "", "", is_sent=False),
}
STATES = ("Failing", "Held", "Alerted", "Waiting")  # The first that applies names the run.


class Remedy(msgspec.Struct, frozen=True):
    when: str
    commands: list[str]


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """Something that waits for a person. The `findings` table explains the fields."""

    kind: str
    id: str
    title: str
    detail: str | None = None
    message: str | None = None
    since: float | None = None
    step: str | None = None
    corpus: str | None = None
    batches: list[int] = []
    model: str | None = None
    version: int | None = None
    remedies: list[Remedy] = []

    @property
    def exit_status(self) -> int:
        return KINDS[self.kind].exit_status

    @property
    def tone(self) -> str:
        """Its colour on the page."""
        return {0: "quiet", 1: "bad", 2: "bad", 3: "warn"}[self.exit_status]

    def lines(self) -> list[str]:
        """As plain text."""
        lines = [f"{self.title}."]
        for text in filter(None, [self.detail, self.message]):
            lines += [f"  {line}" for line in text.splitlines()]
        for remedy in self.remedies:
            lines += [f"  {remedy.when}:", *(f"    {command}" for command in remedy.commands)]
        return [_UNPRINTABLE.sub("\ufffd", line) for line in lines]


class Health(msgspec.Struct, frozen=True, kw_only=True):
    """Times are seconds since 1970."""

    project: str = ""  # Its name for people.
    path: str = ""  # What `--project` takes.
    findings: list[Finding] = []
    last_run: float | None = None  # When a run last showed that the project is alive.
    stale_at: float | None = None  # When the next run is overdue.

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.exit_status]

    @property
    def exit_status(self) -> int:
        return min((finding.exit_status for finding in self.problems), default=0)

    @property
    def state(self) -> str:
        states = {KINDS[finding.kind].state for finding in self.findings}
        return next((state for state in STATES if state in states), "Completed")

    @property
    def tone(self) -> str:
        if self.problems:
            return self.problems[0].tone
        return "good" if self.last_run else "quiet"

    @property
    def headline(self) -> str:
        counts = Counter(finding.kind for finding in self.problems)
        if not counts:
            return "All is well" if self.last_run else "Nothing has run yet"
        text = listed(
            KINDS[kind].one if count == 1 else KINDS[kind].many.format(f"{count:,}")
            for kind, count in counts.items()
        )
        return text[0].upper() + text[1:]

    def of_kind(self, *kinds: str) -> list[Finding]:
        return [finding for finding in self.findings if finding.kind in kinds]

    def command(self, *words: object) -> str:
        return command_in(self.path, *words)

    def to_dict(self) -> Row:
        summary = {"headline": self.headline, "exit_status": self.exit_status}
        return summary | dict(msgspec.to_builtins(self))

    def table_rows(self) -> dict[str, list[Row]]:
        """For the tables `health` and `findings`."""
        whole = self.to_dict()
        findings = [
            row
            | {name: msgspec.json.encode(row[name]).decode() for name in _AS_JSON}
            | {"exit_status": KINDS[row["kind"]].exit_status}
            for row in whole.pop("findings")
        ]
        return {"health": [whole], "findings": findings}

    @classmethod
    def from_table_rows(cls, health: list[Row], findings: list[Row]) -> "Health":
        def values(row: Row) -> Row:
            times = {name: row[name].timestamp() for name in _TIMES if row.get(name)}
            lists = {name: msgspec.json.decode(row[name]) for name in _AS_JSON if row.get(name)}
            return {name: v for name, v in row.items() if v is not None} | times | lists

        whole = values(health[0]) if health else {}
        return msgspec.convert(whole | {"findings": list(map(values, findings))}, cls)


def command_in(project: str, *words: object) -> str:
    """A command that can be pasted into a shell in any folder."""
    place = ["--project", project] if project else []
    return shlex.join(["gramline", *map(str, words), *place])


def listed(words: Iterable[str]) -> str:
    """Such as "a, b and c"."""
    *others, last = list(words) or [""]
    return f"{', '.join(others)} and {last}" if others else last
