"""Notices that the code which a long-lived process has imported is no longer that on disk."""

import os
import sys
import time
from contextlib import suppress


class LoadedCode:
    """The files of the modules that this process has imported since it `started`."""

    def __init__(self, started: float) -> None:
        self._started = started
        self._versions: dict[str, tuple[int, int, int]] = {}  # By file, when first checked.

    def changed_file(self) -> str | None:
        """One that has been edited or upgraded, if there is any."""
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and name.partition(".")[0] not in sys.stdlib_module_names:
                with suppress(OSError):
                    if self._has_changed(file):
                        return file
        return None

    def _has_changed(self, file: str) -> bool:
        status = os.stat(file)  # noqa: PTH116
        version = status.st_ino, status.st_size, status.st_mtime_ns
        if file in self._versions:
            return self._versions[file] != version
        self._versions[file] = version
        # It may have changed between its import and this first check. Installers keep a file's
        # mtime or link to an old file, but either changes its ctime.
        return self._started <= status.st_ctime <= time.time()
