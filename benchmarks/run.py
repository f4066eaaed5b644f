"""Times Gramline beside its peers, and prints one Markdown table.

Usage: GRAMLINE_DATA=DIR python benchmarks/run.py [AREA]... [--size SIZE]... [--record]
Each file in `areas/` has a `run(bench)` that yields rows.
"""

import argparse
import os
import runpy
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

import results
from harness import SIZES, Bench

AREAS = {path.stem: path for path in sorted(Path(__file__).parent.glob("areas/*.py"))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", help=", ".join(AREAS))
    parser.add_argument("--size", action="append", choices=SIZES, help="By default, all.")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--record", action="store_true", help="Replace these rows in the docs.")
    arguments = parser.parse_args()
    if not os.environ.get("GRAMLINE_DATA"):
        parser.error("set GRAMLINE_DATA to the folder of corpora")
    if unknown := set(arguments.areas) - set(AREAS):
        parser.error(f"no area is called {', '.join(unknown)}")
    os.environ["GRAMLINE_QUIET"] = "1"
    data = Path(os.environ["GRAMLINE_DATA"]).resolve()
    print(results.HEADER)
    with tempfile.TemporaryDirectory() as root:
        for area in arguments.areas or AREAS:
            run = runpy.run_path(str(AREAS[area]))["run"]
            for size in arguments.size or SIZES:
                lines = []
                with tempfile.TemporaryDirectory(dir=root) as work:
                    for row in run(Bench(data, Path(work), size, arguments.repeats)):
                        lines.append(results.line_of(row, size))
                        print(lines[-1], flush=True)
                if arguments.record:
                    results.record(area, size, lines)


if __name__ == "__main__":
    main()
