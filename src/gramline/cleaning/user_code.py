"""A user's Python file and the modules beside it, run afresh whenever one of them changes."""

import ast
import importlib
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType

from gramline.core.identity import content_identity, identity

_lock = threading.RLock()
_loaded: dict[Path, tuple[str, ModuleType]] = {}  # Each file's module, with its sources' identity.
_added_folders: list[str] = []  # What was put on `sys.path`, the latest first.
_sibling_files: set[Path] = set()


def sources_of(path: Path) -> list[Path]:
    """The file, and every module in its folder that it imports, directly or not."""
    found = [path]
    for source in found:  # The list grows as it is walked.
        found += [
            each for each in dict.fromkeys(_imported(source, path.parent)) if each not in found
        ]
    return found


def _imported(source: Path, root: Path) -> Iterator[Path]:
    try:
        tree = ast.parse(source.read_bytes())
    except (SyntaxError, ValueError):
        return  # Running the file will explain it.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            folder, names = root, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            folder = source.parents[node.level - 1] if node.level else root
            names = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        else:
            continue
        for name in names:
            module = folder
            for part in name.split("."):
                module /= part
                yield from filter(Path.is_file, [module / "__init__.py", module.with_suffix(".py")])


def load(path: Path) -> ModuleType:
    path = path.resolve()
    sources = sources_of(path)
    state = identity([content_identity(source) for source in sources])
    with _lock:
        if path not in _loaded or _loaded[path][0] != state:
            _forget_siblings(path.parent, sources[1:])
            module = ModuleType(f"gramline_user_{identity(str(path))}")
            module.__file__ = str(path)
            sys.modules[module.__name__] = module  # Dataclasses and pickle look for it there.
            exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
            _loaded[path] = state, module
        return _loaded[path][1]


def _forget_siblings(folder: Path, siblings: list[Path]) -> None:
    """Makes the next import read these files, and not an earlier or another project's version."""
    _sibling_files.update(siblings)
    for name, module in list(sys.modules.items()):
        file = module.__dict__.get("__file__") if isinstance(module, ModuleType) else None
        if file and Path(file) in _sibling_files and name != "__main__":
            del sys.modules[name]
    for sibling in siblings:
        # Python trusts its bytecode if an edit keeps the size and is within the same second.
        with suppress(OSError):
            Path(cache_from_source(str(sibling))).unlink()
    # The folder comes after Python's libraries, so that a user's select.py hides none of them.
    if str(folder) not in sys.path or str(folder) in _added_folders:
        _added_folders[:] = dict.fromkeys([str(folder), *_added_folders])
        sys.path[:] = [entry for entry in sys.path if entry not in _added_folders] + _added_folders
    importlib.invalidate_caches()
