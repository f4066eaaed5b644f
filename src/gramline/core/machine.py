"""What the machine, or the container on it, lets this process use."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_PROCESS = Path("/proc/self")


class _Mount(NamedTuple):
    root: str  # The folder of the file system that is mounted.
    point: Path
    type: str
    options: list[str]


def cores(process: Path = _PROCESS) -> int:
    """The cores that the process may run on, or its quota of CPU time if that is less."""
    has_affinity = hasattr(os, "sched_getaffinity")
    found = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    for group in _control_groups("cpu", process):
        numbers = _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(numbers) == 2:  # Without a quota there is only a period.
            found.append(math.ceil(numbers[0] / numbers[1]))
    return min(found)


def memory(process: Path = _PROCESS) -> int | None:
    """The bytes of RAM, or the least limit of a control group, if either is known."""
    found = []
    with suppress(AttributeError, ValueError, OSError):
        found.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for group in _control_groups("memory", process):
        found += _numbers(group, "memory.max", "memory.high", "memory.limit_in_bytes")
    return min(found, default=None)


def is_in_ram(folder: Path, process: Path = _PROCESS) -> bool:
    """Whether files in the folder take memory and not disk."""
    folder = folder.resolve()
    # Of two mounts at one point, the later hides the earlier.
    types = {mount.point: mount.type for mount in _mounts(process)}
    nearest = next((path for path in (folder, *folder.parents) if path in types), None)
    return nearest is not None and types[nearest] in ("tmpfs", "ramfs")


def _control_groups(controller: str, process: Path) -> Iterator[Path]:
    """The folders of the process's cgroup and of those that hold it, in versions 1 and 2."""
    for line in _text(process / "cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        for mount in _mounts(process):
            if _holds_groups(mount, controller, controllers):
                yield mount.point  # A container may see nothing but its own group, mounted here.
                if (group := PurePosixPath(name)).is_relative_to(mount.root):
                    inner = group.relative_to(mount.root)
                    yield from (mount.point / path for path in (inner, *inner.parents[:-1]))


def _holds_groups(mount: _Mount, controller: str, controllers: str) -> bool:
    """Whether the mount has the controller's groups, for a line of /proc/PID/cgroup."""
    if mount.type == "cgroup":  # Version 1 has a tree for each set of controllers.
        return controller in controllers.split(",") and controller in mount.options
    return mount.type == "cgroup2" and not controllers  # Version 2 has one tree, and names none.


def _mounts(process: Path) -> Iterator[_Mount]:
    """A line is: ID PARENT DEVICE ROOT POINT ... - TYPE SOURCE OPTIONS."""
    for line in _text(process / "mountinfo").splitlines():
        before, _, after = line.partition(" - ")
        root, point = map(_unescaped, before.split(" ")[3:5])
        system = after.split(" ")
        yield _Mount(root, Path(point), type=system[0], options=system[-1].split(","))


def _unescaped(path: str) -> str:
    """Linux writes spaces and the like as a backslash and three octal digits."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _numbers(folder: Path, *names: str) -> list[int]:
    """The numbers in those files that exist. "max" and -1, which mean no limit, are left out."""
    words = (word for name in names for word in _text(folder / name).split())
    return [int(word) for word in words if word.isdigit() and int(word)]


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
