"""The identity of a plug-in's code, so that editing it redoes its work."""

import sys
from pathlib import Path

from gramline.core.identity import content_identity, identity


def code_identity(plugin: type) -> str | None:
    """Of the packages that a class and its bases are in. None for one of Gramline's own."""
    packages = {base.__module__.partition(".")[0] for base in plugin.__mro__}
    files: set[Path] = set()
    for package in packages - {"gramline", *sys.stdlib_module_names}:
        _add_files(package, files)
    return identity([content_identity(file) for file in sorted(files)]) if files else None


def _add_files(name: str, files: set[Path]) -> None:
    """A package's source files, or a lone module and the modules beside it that it imports."""
    module = sys.modules[name]
    if hasattr(module, "__path__"):
        files.update(file for folder in module.__path__ for file in Path(folder).rglob("*.py"))
        return
    path = Path(getattr(module, "__file__", None) or "")
    if path in files or not path.is_file():
        return
    files.add(path)
    source = path.read_text("utf-8", errors="replace")
    for other in sys.modules.keys() & set(source.replace(",", " ").split()):
        if getattr(sys.modules[other], "__file__", None) == str(path.with_name(f"{other}.py")):
            _add_files(other, files)
