"""A model on disk: `model.json`, one `.npy` file for each array, and a folder for each part.

In a store, versions share parts. The header then names folders that lie beside the model's.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import xxhash

from gramline.core.arrays import Array, Arrays
from gramline.core.errors import InputError
from gramline.core.files import read_steadily, replacing
from gramline.core.mapping import map_npy, release_pages
from gramline.core.threads import parallel_map
from gramline.models.common.trace import Iteration
from gramline.models.contract import Model, State
from gramline.models.registry import kind_of
from gramline.models.roles import Columns

FORMAT = 1
HEADER = "model.json"


class _Header(msgspec.Struct):
    format: int
    kind: str
    revision: int
    params: dict[str, Any]
    columns: Columns
    notes: list[str]
    arrays: dict[str, str]  # The checksum of each.
    parts: list[str]
    meta: dict[str, Any]
    trace: list[Iteration]
    shared: list[str] = []


def save(model: Model[Any], folder: Path, shared: Sequence[str] = ()) -> None:
    """Writes the model atomically. It replaces a saved model, but nothing else.

    `shared` names saved models beside `folder`, which become its parts when it is loaded.
    """
    check_destination(folder)
    with replacing(folder.resolve()) as draft:
        _write(model, draft, shared)


def check_destination(folder: Path) -> None:
    read_steadily(folder.resolve(), lambda: _check_destination(folder))


def _check_destination(folder: Path) -> None:
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file, but a model is saved as a folder.")
    model_files = set()
    if (folder / HEADER).is_file():
        header = _read_header(folder)
        model_files = {HEADER, *(f"{name}.npy" for name in header.arrays)}
        model_files |= {f"part-{number}" for number in range(len(header.parts))}
    if others := sorted({path.name for path in folder.iterdir()} - model_files):
        raise InputError(
            f'{folder} holds files that are not a model\'s, such as "{others[0]}". '
            "Name a new or empty folder."
        )


def _write(model: Model[Any], folder: Path, shared: Sequence[str] = ()) -> None:
    folder.mkdir()
    state = model.state

    def write_array(name: str) -> str:
        np.save(folder / f"{name}.npy", state.arrays[name], allow_pickle=False)
        checksum = _checksum(state.arrays[name])
        release_pages(state.arrays[name])
        return checksum

    for number, part in enumerate(state.parts.values()):
        _write(part, folder / f"part-{number}")
    header = _Header(
        format=FORMAT,
        kind=model.kind,
        revision=model.revision,
        params=model.params.to_dict(),
        columns=state.columns,
        notes=state.notes,
        arrays=dict(zip(state.arrays, parallel_map(write_array, state.arrays), strict=True)),
        parts=list(state.parts),
        meta=state.meta,
        trace=state.trace,
        shared=list(shared),
    )
    # The checksum is of the fields as they will be read back.
    fields = json.loads(json.dumps(msgspec.structs.asdict(header)))
    if not shared:
        del fields["shared"]
    text = json.dumps(fields | {"checksum": _digest(fields)}, ensure_ascii=False, indent=1)
    (folder / HEADER).write_text(text, "utf-8")


class _Opened(NamedTuple):
    """A saved model's files, which can be read even after another model has replaced them."""

    folder: Path
    header: _Header
    arrays: Arrays
    parts: dict[str, "_Opened"]


def load(folder: Path) -> Model[Any]:
    """Maps a saved model into memory. Kernels trust its arrays, so their checksums must match."""
    return _checked(read_steadily(folder.resolve(), lambda: _open(folder)))


def _open(folder: Path) -> _Opened:
    header = _read_header(folder)
    arrays = {name: _open_array(folder / f"{name}.npy") for name in header.arrays}
    parts = {name: _open(folder / f"part-{number}") for number, name in enumerate(header.parts)}
    parts |= {name: _open(_shared_folder(folder, name)) for name in header.shared}
    return _Opened(folder, header, arrays, parts)


def _open_array(path: Path) -> Array:
    try:
        return map_npy(path)
    except Exception as error:  # NumPy's header parser raises many types.
        if isinstance(error, OSError) and path.is_file():
            raise  # The system is short of something, or forbids it. The file may be whole.
        raise _damaged(path, str(error)) from None


def _checked(opened: _Opened) -> Model[Any]:
    folder, header, arrays, _ = opened
    kind = kind_of(header.kind)
    for name, checksum in zip(arrays, parallel_map(_checksum, arrays.values()), strict=True):
        if checksum != header.arrays[name]:
            raise _damaged(folder / f"{name}.npy", "its checksum does not match")
    parts = {name: _checked(part) for name, part in opened.parts.items()}
    state = State(arrays, header.meta, parts, header.notes, header.trace, header.columns)
    return kind(kind.params_type.parse(header.params), state)


def _shared_folder(folder: Path, name: str) -> Path:
    if not (path := folder.resolve().with_name(name)).is_dir():
        raise InputError(
            f"{folder} needs the folder {path}, which versions in a store share. To take such a "
            "model out of its store, load it there and save it."
        )
    return path


def _read_header(folder: Path) -> _Header:
    path = folder / HEADER
    if not path.is_file():
        cause = f"it has no {HEADER}" if folder.exists() else "it does not exist"
        raise InputError(f"{folder} is not a saved model: {cause}.")
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > FORMAT:
            raise InputError(
                f"{folder} is in model format {fields['format']}, and this Gramline reads up to "
                f"format {FORMAT}. Upgrade Gramline."
            )
        if fields.pop("checksum") != _digest(fields):
            raise ValueError("its checksum does not match")
        return msgspec.convert(fields, _Header)
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise _damaged(path, str(error)) from None


def fingerprint(model: Model[Any]) -> str:
    """A hash of all that decides the model's results."""
    state = model.state
    arrays = {name: _checksum(array) for name, array in state.arrays.items()}
    parts = {name: fingerprint(part) for name, part in state.parts.items()}
    return _digest([model.kind, model.params.to_dict(), state.meta, arrays, parts])


def _digest(value: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(value, sort_keys=True).encode())


def _checksum(array: Array) -> str:
    hasher = xxhash.xxh3_64(f"{array.dtype.descr}{array.shape}".encode())
    hasher.update(np.ravel(array).view(np.uint8).data)
    return hasher.hexdigest()


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is damaged: {cause}. Copy or train the model again.")
