"""Imports go one way, and short commands load no more than they need."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "core": set(),
    "models": {"core"},
    "storage": {"core"},
    "reports": {"core"},
    "tasks": {"core", "models", "storage", "reports"},
    "flows": {"core", "models", "storage", "tasks"},
}


def imports_in(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((path, f"{node.module}.{alias.name}") for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_go_one_way(folder):
    own = [(path, name) for path, name in imports_in(folder) if name.startswith("gramline.")]
    assert own
    assert [
        found for found in own if found[1].split(".")[1] not in {folder, *MAY_IMPORT[folder]}
    ] == []


@pytest.mark.parametrize("folder", ["src", "core", "models", "storage", "reports"])
def test_only_flows_and_tasks_import_prefect(folder):
    assert [found for found in imports_in(folder) if found[1].startswith("prefect")] == []


def test_only_the_compiler_imports_numba():
    users = {path.parent for own in MAY_IMPORT for path, name in imports_in(own) if "numba" in name}
    assert users == {ROOT / "core/kernels"}


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("gramline.cli", {"numpy", "pyarrow", "numba", "prefect"}),
        ("gramline.cli.project", {"numpy", "pyarrow", "numba", "prefect"}),
        ("gramline.cli.models", {"duckdb", "prefect"}),
        ("gramline.flows.launch", {"duckdb", "prefect"}),
    ],
)
def test_a_command_loads_only_what_it_needs(module, unwanted):
    program = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", program], text=True).split()
    assert module in loaded
    assert not unwanted.intersection(loaded)
