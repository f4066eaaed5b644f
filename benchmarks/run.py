"""Times Gramline beside its peers, and prints one Markdown table.

Usage: GRAMLINE_DATA=DIR python benchmarks/run.py [AREA]... [--size tiny|usual|large]...
Each file in `areas/` has a `run(bench)` that yields rows.
"""

import argparse
import os
import runpy
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

from harness import Bench, Row

AREAS = {path.stem: path for path in sorted(Path(__file__).parent.glob("areas/*.py"))}
HEADER = "Job|Through|Input|Seconds|CPU|Peak MB|Quality|Peer|Its seconds|Its quality|Speed-up"


def cells(row: Row) -> list[str]:
    ours, theirs = row.ours, row.theirs
    return [
        row.job,
        row.interface,
        row.input,
        f"{ours.seconds:.3g}",
        f"{ours.cpu_seconds:.3g}" if ours.cpu_seconds is not None else "",
        f"{ours.peak_bytes >> 20:,}" if ours.peak_bytes else "",
        row.quality,
        row.peer,
        f"{theirs.seconds:.3g}" if theirs else "",
        row.peer_quality,
        f"{theirs.seconds / ours.seconds:,.1f}x" if theirs else "",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", help=", ".join(AREAS))
    parser.add_argument("--size", action="append", choices=["tiny", "usual", "large"])
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    if not os.environ.get("GRAMLINE_DATA"):
        parser.error("set GRAMLINE_DATA to the folder of corpora")
    os.environ["GRAMLINE_QUIET"] = "1"
    data = Path(os.environ["GRAMLINE_DATA"]).resolve()
    print(f"| {HEADER.replace('|', ' | ')} |\n{'|---' * (HEADER.count('|') + 1)}|")
    with tempfile.TemporaryDirectory() as root:
        for area in arguments.areas or AREAS:
            run = runpy.run_path(str(AREAS[area]))["run"]
            for size in arguments.size or ["usual"]:
                with tempfile.TemporaryDirectory(dir=root) as work:
                    for row in run(Bench(data, Path(work), size, arguments.repeats)):
                        print(f"| {' | '.join(cells(row))} |", flush=True)


if __name__ == "__main__":
    main()
