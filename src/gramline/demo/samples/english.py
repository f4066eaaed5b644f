"""Real English that every Python installation has: the standard library's documentation."""

import ast
import re
import sysconfig
import warnings
from functools import cache
from pathlib import Path

import pyarrow as pa

_PACKAGES = ("asyncio", "email", "http", "importlib", "logging", "unittest", "urllib", "xml")
_LEAST_WORDS, _LEAST_PLAIN_SHARE = 6, 0.7  # These tell prose from code and tables.
_DOCUMENTED = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


@cache
def documentation() -> pa.Table:
    """One row of `text` for each distinct paragraph of prose, with the `module` that has it."""
    from pydoc_data.topics import topics

    library = Path(sysconfig.get_path("stdlib"))
    sources = [("reference", text) for text in topics.values()]
    for pattern in ("*.py", *(f"{package}/**/*.py" for package in _PACKAGES)):
        for path in sorted(library.glob(pattern)):
            module = path.relative_to(library).parts[0].removesuffix(".py")
            sources += [(module, text) for text in _docstrings(path)]
    modules: dict[str, str] = {}
    for module, text in sources:
        for paragraph in re.split(r"\n\s*\n", text):
            words = paragraph.split()
            plain_words = sum(map(str.isalpha, words))
            if len(words) >= _LEAST_WORDS and plain_words >= _LEAST_PLAIN_SHARE * len(words):
                modules.setdefault(" ".join(words), module)
    return pa.table({"text": list(modules), "module": list(modules.values())})


def _docstrings(path: Path) -> list[str]:
    with warnings.catch_warnings(action="ignore"):
        nodes: list[ast.AST] = [ast.parse(path.read_bytes())]
    texts = []
    for node in nodes:  # The list grows as it is walked.
        if isinstance(node, _DOCUMENTED):
            texts.append(ast.get_docstring(node) or "")
            nodes += node.body
    return texts
