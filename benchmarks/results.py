"""The table of results, and its copy in the docs, which has a section for each area."""

from pathlib import Path

from harness import Row

PAGE = Path(__file__).parents[1] / "docs/reference/benchmark-results.md"
_OURS = "Size", "Job", "Through", "Input", "Runs", "Seconds", "CPU", "Peak MB", "Quality"
_THEIRS = "Peer", "Its seconds", "Its CPU", "Its quality", "Speed-up", "By CPU"
HEADER = f"| {' | '.join(_OURS + _THEIRS)} |\n{'|---' * len(_OURS + _THEIRS)}|"


def line_of(row: Row, size: str) -> str:
    ours, theirs = row.ours, row.theirs
    cells = [
        size,
        row.job,
        row.interface,
        row.input,
        f"{ours.runs} and {theirs.runs}" if theirs and theirs.runs != ours.runs else str(ours.runs),
        _seconds(ours.seconds),
        _seconds(ours.cpu_seconds),
        f"{'+' * (row.interface == 'python')}{ours.peak_bytes >> 20:,}" if ours.peak_bytes else "",
        row.quality,
        row.peer,
        _seconds(theirs and theirs.seconds),
        _seconds(theirs and theirs.cpu_seconds),
        row.peer_quality,
        _ratio(theirs and theirs.seconds, ours.seconds),
        _ratio(theirs and theirs.cpu_seconds, ours.cpu_seconds),
    ]
    return f"| {' | '.join(cells)} |"


def _seconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds:.3g}"


def _ratio(theirs: float | None, ours: float | None) -> str:
    if not (theirs and ours):
        return ""
    return f"{theirs / ours:,.{1 if theirs / ours > 0.2 else 2}f}x"


def record(area: str, lines: list[str]) -> None:
    """Replaces all of an area's rows."""
    introduction, *parts = PAGE.read_text("utf-8").split("\n## ")
    sections = {part.split()[0]: part for part in parts}
    sections[area] = "\n".join([area, "", HEADER, *lines, ""])
    ordered = [sections[name] for name in sorted(sections)]
    PAGE.write_text("\n## ".join([introduction.rstrip() + "\n", *ordered]), "utf-8")
