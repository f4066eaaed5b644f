"""A compiled kernel in a file, and linking it into this process again.

Linking needs only LLVM and three small C modules of Numba's. Those are not a public interface,
which is why the package pins Numba's minor version.
"""

import builtins
import ctypes
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any, cast

import llvmlite
import numpy as np
import xxhash
from llvmlite import binding as llvm

from gramline.core.files import replacing

_RUNTIME = "runtime"  # The library of the symbols that kernels call.


@cache
def platform() -> tuple[Any, ...]:
    """All outside a kernel's own code that decides its machine code."""
    return (
        sys.version,
        np.__version__,
        llvmlite.__version__,
        (_numba_folder() / "_version.py").read_bytes(),
        sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_")),
        llvm.get_process_triple(),
        llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten(),
    )


def save(compiled: Any, path: Path) -> None:
    """Keeps one of Numba's compile results. A folder that cannot be written only costs time."""
    if compiled.library.has_dynamic_globals:
        return
    code, _ = compiled.library.serialize_using_object_code()[2]
    names = compiled.fndesc.llvm_cpython_wrapper_name, compiled.fndesc.env_name
    content = pickle.dumps((code, *names, compiled.environment.consts))
    with suppress(OSError), replacing(path) as draft:
        draft.write_bytes(xxhash.xxh3_64_digest(content) + content)


def load(path: Path) -> Callable[..., Any] | None:
    """The kernel in a file, unless that is missing or damaged."""
    try:
        saved = path.read_bytes()
    except OSError:
        return None
    if saved[:8] != xxhash.xxh3_64_digest(saved[8:]):
        return None
    code, entry, slot, constants = pickle.loads(saved[8:])
    linker, functions = _linker()
    builder = llvm.JITLibraryBuilder().add_object_img(code)
    builder.add_jit_library(_RUNTIME).add_current_process().export_symbol(entry).export_symbol(slot)
    try:
        library = builder.link(linker, uuid.uuid4().hex)
    except RuntimeError:  # It calls a part of Numba that only the compiler sets up.
        return None
    library.detach()  # Another thread may still be in this code when the process ends.
    environment = functions.Environment({})
    environment.consts[:] = constants
    ctypes.c_void_p.from_address(library[slot]).value = id(environment)
    module = sys.modules[__name__]
    function = functions.make_function(module, path.name, "", library[entry], environment, ())
    return cast(Callable[..., Any], function)


@cache
def _linker() -> tuple[Any, Any]:
    """LLVM's linker with Numba's runtime in it, and the module that makes Python functions."""
    helpers, functions, memory = map(
        _c_module, ("_helperlib", "_dynfunc", "core.runtime._nrt_python")
    )
    memory.memsys_use_cpython_allocator()
    symbols = {
        f"numba_{name}": own for name, own in (helpers.c_helpers | functions.c_helpers).items()
    }
    for name, address in memory.c_helpers.items():
        symbols[name if name.startswith("_") else f"NRT_{name}"] = address
    # Numba's code takes these symbols for the classes themselves, where C has pointers to them.
    for name, value in vars(builtins).items():
        if isinstance(value, type) and issubclass(value, BaseException):
            symbols[f"PyExc_{name}"] = id(value)
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    linker, builder = llvm.create_lljit_compiler(suppress_errors=True), llvm.JITLibraryBuilder()
    for name, address in symbols.items():
        builder.import_symbol(name, address)
    builder.link(linker, _RUNTIME).detach()
    return linker, functions


def _c_module(name: str) -> Any:
    """One of Numba's C modules, without the import of the package around it."""
    folder = _numba_folder().joinpath(*name.split(".")[:-1])
    if module := sys.modules.get(name := f"numba.{name}"):
        return module
    spec = PathFinder.find_spec(name, [str(folder)])
    assert spec, name
    module = module_from_spec(spec)
    sys.modules.pop(name, None)  # Or importing Numba later would not bind it to its package.
    return module


def _numba_folder() -> Path:
    spec = find_spec("numba")
    assert spec and spec.origin
    return Path(spec.origin).parent
