"""Times Gramline beside its peers, and prints one Markdown table.

Usage: GRAMLINE_DATA=DIR python benchmarks/run.py [AREA]... [--record | --all | --size SIZE...]
By default it runs the rows of the results page, which `page.toml` lists. Each file in `areas/`
has a `run(bench)` that yields rows.
"""

import argparse
import os
import runpy
import subprocess
import sys
import tempfile
import time
import tomllib
import traceback
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

import results
from harness import GRAMLINE, SIZES, Bench

AREAS = {path.stem: path for path in sorted(Path(__file__).parent.glob("areas/*.py"))}
PAGE_ROWS = tomllib.loads(Path(__file__).with_name("page.toml").read_text("utf-8"))
EVERY_ROW = ["*"]
REPEATS = {"tiny": 2, "usual": 2, "large": 1}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", help=", ".join(AREAS))
    parser.add_argument(
        "--repeats", type=int, help="Runs of each side. By default 2, or 1 if large."
    )
    rows = parser.add_mutually_exclusive_group()
    rows.add_argument("--record", action="store_true", help="Replace these areas in the docs.")
    rows.add_argument("--size", action="append", choices=SIZES, help="Every row of this size.")
    rows.add_argument(
        "--all", dest="size", action="store_const", const=SIZES, help="Every row of every size."
    )
    arguments = parser.parse_args()
    if not os.environ.get("GRAMLINE_DATA"):
        parser.error("set GRAMLINE_DATA to the folder of corpora")
    if unknown := set(arguments.areas) - set(AREAS):
        parser.error(f"no area is called {', '.join(unknown)}")
    return arguments


def prepare(root: Path) -> None:
    """Makes Prefect's database, as the first run on a machine does, so that no row pays for it."""
    os.environ.update(GRAMLINE_QUIET="1", PREFECT_HOME=str(root / "prefect"))
    os.environ.pop("PREFECT_API_URL", None)
    (root / "line.txt").write_text("one line\n")
    (root / "gramline.toml").write_text('[corpora.main]\npaths = "line.txt"\n')
    subprocess.run([*GRAMLINE, "run", "--project", root], check=True, capture_output=True)


def measure(area: str, bench: Bench) -> list[str]:
    """Prints the rows that the bench wants, and gives their lines."""
    lines, missing = [], set(bench.wanted) - set(EVERY_ROW)
    for row in runpy.run_path(str(AREAS[area]))["run"](bench):
        name = row.job, row.interface, row.input
        if bench.wants(*name):
            lines.append(results.line_of(row, bench.size))
            print(lines[-1], flush=True)
            missing = {one for one in missing if not replace(bench, wanted=[one]).wants(*name)}
    for pattern in sorted(missing):
        print(f'{area} gave no row for "{pattern}". Is its peer installed?', file=sys.stderr)
    return lines


def main() -> None:
    arguments, failed = parse_arguments(), []
    data = Path(os.environ["GRAMLINE_DATA"]).resolve()
    print(results.HEADER)
    with tempfile.TemporaryDirectory() as root:
        prepare(Path(root))
        for area in arguments.areas or (AREAS if arguments.size else PAGE_ROWS):
            wanted = PAGE_ROWS.get(area, {"usual": EVERY_ROW})
            if arguments.size:
                wanted = dict.fromkeys(arguments.size, EVERY_ROW)
            lines, start = [], time.perf_counter()
            try:
                for size, patterns in wanted.items():
                    repeats = arguments.repeats or REPEATS[size]
                    with tempfile.TemporaryDirectory(dir=root) as work:
                        lines += measure(area, Bench(data, Path(work), size, repeats, patterns))
            except Exception:  # The other areas still run.
                traceback.print_exc()
                failed.append(area)
                continue
            print(f"{area} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
            if arguments.record:
                results.record(area, lines)
    if failed:
        sys.exit(f"These areas failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
