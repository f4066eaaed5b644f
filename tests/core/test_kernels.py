"""The kernel cache is reused, is never stale, and is never needed."""

import os
import subprocess
import sys

KERNEL = "from gramline.core.kernels import kernel\n{}\n@kernel\ndef {}(x):\n    return {}\n"


def run(folder, cache):
    environment = os.environ | {"GRAMLINE_CACHE": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
    environment.pop("GRAMLINE_QUIET", None)
    program = "import sys; sys.path.append('.'); import outer; print(outer.twice(1))"
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=folder, env=environment, capture_output=True, text=True
    )
    return done.stdout.strip(), "Compiling" in done.stderr


def test_a_change_in_another_file_recompiles_the_caller(tmp_path):
    (tmp_path / "outer.py").write_text(
        KERNEL.format("from inner import add", "twice", "2 * add(x)")
    )
    (tmp_path / "inner.py").write_text(KERNEL.format("STEP = 1", "add", "x + STEP"))
    assert run(tmp_path, tmp_path / "cache") == ("4", True)
    assert run(tmp_path, tmp_path / "cache") == ("4", False)
    (tmp_path / "inner.py").write_text(KERNEL.format("STEP = 5", "add", "x + STEP"))
    assert run(tmp_path, tmp_path / "cache") == ("12", True)
    assert run(tmp_path, tmp_path / "outer.py" / "unwritable") == ("12", True)
