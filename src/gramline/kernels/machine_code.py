"""A compiled kernel in a file, and linking it into this process again.

Linking needs only LLVM and three small C modules of Numba's. Those are not a public interface,
so callers must be ready for any function here to fail.
"""

import builtins
import ctypes
import os
import pickle
import sys
import uuid
from collections.abc import Callable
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
    """All that is outside a kernel's code and decides its machine code."""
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


def save(dispatcher: Any, path: Path) -> bool:
    """Saves a Numba function's one compiled form, unless that holds addresses in this process."""
    (compiled,) = dispatcher.overloads.values()
    if compiled.library.has_dynamic_globals:
        return False
    code, _ = compiled.library.serialize_using_object_code()[2]
    symbols = compiled.fndesc.llvm_cpython_wrapper_name, compiled.fndesc.env_name
    content = pickle.dumps((code, *symbols, compiled.environment.consts))
    with replacing(path) as draft:
        draft.write_bytes(xxhash.xxh3_64_digest(content) + content)
    return True


def load(path: Path) -> Callable[..., Any]:
    """The kernel in a file. It raises if the file is missing or damaged, or cannot be linked."""
    saved = path.read_bytes()
    checksum, content = saved[:8], saved[8:]
    if checksum != xxhash.xxh3_64_digest(content):
        raise ValueError(f"{path} is damaged.")
    code, entry_symbol, environment_symbol, constants = pickle.loads(content)
    linker, dynfunc = _linker()
    builder = llvm.JITLibraryBuilder().add_object_img(code)
    builder.add_jit_library(_RUNTIME).add_current_process()
    builder.export_symbol(entry_symbol).export_symbol(environment_symbol)
    library = builder.link(linker, uuid.uuid4().hex)
    library.detach()  # Another thread may still be in this code when the process ends.
    environment = dynfunc.Environment({})
    environment.consts[:] = constants
    ctypes.c_void_p.from_address(library[environment_symbol]).value = id(environment)
    module = sys.modules[__name__]
    function = dynfunc.make_function(module, path.name, "", library[entry_symbol], environment, ())
    return cast(Callable[..., Any], function)


@cache
def _linker() -> tuple[Any, Any]:
    """LLVM's linker with Numba's runtime in it, and Numba's module that makes Python functions."""
    helpers, dynfunc = _c_module("_helperlib"), _c_module("_dynfunc")
    memory = _c_module("core.runtime._nrt_python")
    memory.memsys_use_cpython_allocator()
    symbols = {}
    for name, address in (helpers.c_helpers | dynfunc.c_helpers).items():
        symbols[f"numba_{name}"] = address
    for name, address in memory.c_helpers.items():
        symbols[name if name.startswith("_") else f"NRT_{name}"] = address
    # Numba's code takes these symbols for the classes themselves, where C has pointers to them.
    for name, value in vars(builtins).items():
        if isinstance(value, type) and issubclass(value, BaseException):
            symbols[f"PyExc_{name}"] = id(value)
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # LLVM's older linker aborts the process on ARM64 if it places two sections too far apart.
    linker = llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
    builder = llvm.JITLibraryBuilder()
    for name, address in symbols.items():
        builder.import_symbol(name, address)
    builder.link(linker, _RUNTIME).detach()
    return linker, dynfunc


def _c_module(name: str) -> Any:
    """One of Numba's C modules, without the import of the package around it."""
    folder = _numba_folder().joinpath(*name.split(".")[:-1])
    name = f"numba.{name}"
    if module := sys.modules.get(name):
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
