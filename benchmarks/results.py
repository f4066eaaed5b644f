"""The table of results, and its copy in the docs, which has a section for each area."""

from pathlib import Path

from harness import SIZES, Row

PAGE = Path(__file__).parents[1] / "docs/benchmark-results.md"
_NAMES = "Size|Job|Through|Input|Seconds|CPU|Peak MB|Quality|Peer|Its seconds|Its quality|Speed-up"
HEADER = f"| {_NAMES.replace('|', ' | ')} |\n{'|---' * (_NAMES.count('|') + 1)}|"


def line_of(row: Row, size: str) -> str:
    ours, theirs = row.ours, row.theirs
    ratio = theirs.seconds / ours.seconds if theirs else None
    cells = [
        size,
        row.job,
        row.interface,
        row.input,
        f"{ours.seconds:.3g}",
        f"{ours.cpu_seconds:.3g}" if ours.cpu_seconds is not None else "",
        f"{'+' * (row.interface == 'python')}{ours.peak_bytes >> 20:,}" if ours.peak_bytes else "",
        row.quality,
        row.peer,
        f"{theirs.seconds:.3g}" if theirs else "",
        row.peer_quality,
        f"{ratio:,.{1 if ratio > 0.2 else 2}f}x" if ratio else "",
    ]
    return f"| {' | '.join(cells)} |"


def record(area: str, size: str, lines: list[str]) -> None:
    """Replaces an area's rows of one size."""
    introduction, *parts = PAGE.read_text("utf-8").split("\n## ")
    sections = {part.split()[0]: part.splitlines()[4:] for part in parts}
    kept = [line for line in sections.get(area, []) if line.split()[1] != size]
    sections[area] = sorted(kept + lines, key=lambda line: SIZES.index(line.split()[1]))
    tables = ["\n".join([name, "", HEADER, *sections[name], ""]) for name in sorted(sections)]
    PAGE.write_text("\n## ".join([introduction, *tables]), "utf-8")
