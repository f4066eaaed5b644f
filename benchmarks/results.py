"""The table of results, and its copy in the docs, which has a section for each area."""

from pathlib import Path

from harness import Row, Timing

PAGE = Path(__file__).parents[1] / "docs/reference/benchmark-results.md"
_COLUMNS = (
    "Job",
    "Input",
    "Runs",
    "Seconds (CPU)",
    "Peak MB",
    "Peer",
    "Its seconds (CPU)",
    "Speed-up (by CPU)",
    "Quality",
)
HEADER = f"| {' | '.join(_COLUMNS)} |\n{'|---' * len(_COLUMNS)}|"


def line_of(row: Row, size: str) -> str:
    ours, theirs = row.ours, row.theirs
    cells = [
        f"{row.job} ({row.interface})",
        row.input if size == "usual" else f"{row.input} ({size})",
        f"{ours.runs} and {theirs.runs}" if theirs and theirs.runs != ours.runs else str(ours.runs),
        _seconds(ours),
        _peak(row),
        row.peer,
        _seconds(theirs) if theirs else "",
        _speed_up(ours, theirs) if theirs else "",
        f"{row.quality}; peer: {row.peer_quality}" if row.peer_quality else row.quality,
    ]
    return f"| {' | '.join(cells)} |"


def _seconds(timing: Timing) -> str:
    if timing.cpu_seconds is None:
        return f"{timing.seconds:.3g}"
    return f"{timing.seconds:.3g} ({timing.cpu_seconds:.3g})"


def _peak(row: Row) -> str:
    if not row.ours.peak_bytes:
        return ""
    sign = "+" if row.interface == "python" else ""  # A call only adds to its process's memory.
    return f"{sign}{row.ours.peak_bytes >> 20:,}"


def _speed_up(ours: Timing, theirs: Timing) -> str:
    by_clock = f"**{_times(theirs.seconds / ours.seconds)}**"
    if ours.cpu_seconds and theirs.cpu_seconds:
        return f"{by_clock} ({_times(theirs.cpu_seconds / ours.cpu_seconds)})"
    return by_clock


def _times(ratio: float) -> str:
    return f"{ratio:,.{1 if ratio > 0.2 else 2}f}x"


def record(area: str, lines: list[str]) -> None:
    """Replaces all of an area's rows."""
    introduction, *parts = PAGE.read_text("utf-8").split("\n## ")
    sections = {part.split()[0]: part for part in parts}
    sections[area] = "\n".join([area, "", HEADER, *lines, ""])
    ordered = [sections[name] for name in sorted(sections)]
    PAGE.write_text("\n## ".join([introduction.rstrip() + "\n", *ordered]), "utf-8")
