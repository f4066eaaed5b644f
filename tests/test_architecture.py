"""Imports go one way, and short commands load no more than they need."""

import ast
import subprocess
import sys
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from gramline.models.registry import BUILT_IN

PACKAGE = Path(__file__).parents[1] / "src/gramline"
# Each folder may import those on the lines above its own.
LAYERS = [
    ["core"],
    ["kernels"],
    ["models", "storage"],
    ["cleaning", "evaluation"],
    ["workspace"],
    ["reports"],
    ["commands", "tasks"],
    ["flows"],
    ["api"],
    ["demo"],
    ["cli"],
]
# What one kind of model may import of another.
PUBLIC_MODULES = {"model", "params", "automaton"}


def module_files():
    """The file of every module. Three of the package's folders are links."""
    paths = [path for folder in PACKAGE.iterdir() for path in folder.rglob("*.py")]
    parts = [path.relative_to(PACKAGE.parent).with_suffix("").parts for path in paths]
    names = [".".join(each).removesuffix(".__init__") for each in parts]
    return dict(zip(names, paths, strict=True))


MODULES = module_files()


@cache
def imports_of(module):
    """Also those inside functions, and those that are only for type checking."""
    names = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            inner = [f"{node.module}.{alias.name}" for alias in node.names]
            names |= {name if name in MODULES else node.module for name in inner}
    return names


def folders_that_import(library):
    return {
        module.split(".")[1]
        for module in MODULES
        if any(name.partition(".")[0] == library for name in imports_of(module))
    }


def test_imports_go_one_way():
    level = {folder: number for number, folders in enumerate(LAYERS) for folder in folders}
    upward = [
        (module, name)
        for module in MODULES
        for name in imports_of(module) & MODULES.keys()
        if (importer := module.split(".")[1]) != (imported := name.split(".")[1])
        and level[imported] >= level[importer]
    ]
    assert upward == []


def test_no_modules_import_each_other_in_a_circle():
    graph = {module: imports_of(module) & MODULES.keys() for module in MODULES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES) > 300


def test_nothing_imports_the_insides_of_a_kind():
    kinds = {path.partition(".model:")[0] for path in BUILT_IN.values()}
    reaching_in = [
        (module, name)
        for module in MODULES
        for name in imports_of(module)
        if (kind := ".".join(name.split(".")[:3])) in kinds
        and not module.startswith(kind)
        and name.split(".")[3] not in PUBLIC_MODULES | {"selection"}
    ]
    assert reaching_in == []


@pytest.mark.parametrize("kind", BUILT_IN)
def test_every_kind_has_the_same_files_for_the_same_jobs(kind):
    package = BUILT_IN[kind].partition(".model:")[0]
    assert {f"{package}.{job}" for job in ("model", "params", "training", "pictures")} <= set(
        MODULES
    )


def test_only_flows_and_tasks_import_prefect():
    assert folders_that_import("prefect") == {"flows", "tasks"}


def test_only_the_compiler_imports_numba():
    assert folders_that_import("numba") == {"kernels"}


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
