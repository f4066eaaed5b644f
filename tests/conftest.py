import faulthandler
import gc
import os
import re
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from forking import fork_server
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
gc.set_threshold(100_000)  # As in the `gramline` command.
pytest_plugins = ["servers", "projects", "browsers"]

# The order in which workers take the tests, by how their paths start. The others come last.
ORDER = [
    # One worker compiles every kind, while the others take tests that need few of those kernels.
    "tests/models/test_contract",
    "tests/kernels/test_kernels",
    "tests/test_architecture",
    "tests/reports/test_page",
    "tests/reports/test_feeds",
    "tests/storage",
    "tests/cleaning",
    # A command that meets a new kernel has to start Numba, so these compile the rest first.
    "tests/models",
    "tests/evaluation",
    # The slowest files, so that the workers end together.
    "tests/flows/test_serve",
    "tests/test_docs",
    "tests/flows/test_faults",
    "tests/flows/test_cluster",
    "tests/flows/test_gate",
    "tests/reports/test_health",
    "tests/test_container",
    "tests/commands/test_forget",
    "tests/reports/test_webhook",
    "tests/cli",
    "tests/formats",
    "tests/flows",
]


def pytest_configure(config):
    config.addinivalue_line("markers", "tracked: runs of `project` are real Prefect flows")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    def place(item):
        matches = (at for at, start in enumerate(ORDER) if item.nodeid.startswith(start))
        return next(matches, len(ORDER))

    items.sort(key=place)


def pytest_collection_finish():
    gc.freeze()  # Or every full collection walks all that the tests have imported.


@pytest.fixture(scope="module", autouse=True)
def survivors_frozen():
    """What outlives a file of tests, such as all that Numba has compiled, is not walked again."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def without_fsync():
    """It matters only when the power fails. The processes that tests start still call it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)  # Which also refuses a closed file.
        yield


@pytest.fixture(scope="session", autouse=True)
def environment_with_pandas(tmp_path_factory):
    """Hides pandas from the processes that tests start, and gives the environment as it was.

    Gramline is installed without pandas. Where Arrow finds it, it imports it, which is a third of
    a short command's time.
    """
    before, folder = dict(os.environ), tmp_path_factory.mktemp("without-pandas")
    (folder / "pandas.py").write_text("raise ModuleNotFoundError('No pandas', name='pandas')")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        yield before


@pytest.fixture(scope="session")
def data():
    """The folder of real corpora."""
    if not os.environ.get("GRAMLINE_DATA"):
        pytest.skip("needs real corpora: set GRAMLINE_DATA to their folder")
    return Path(os.environ["GRAMLINE_DATA"]).resolve()


@pytest.fixture(scope="session")
def english():
    """Some thousands of paragraphs of real English, as a table of `text` and `module`."""
    from gramline.demo.samples.english import documentation

    return documentation()


@pytest.fixture(scope="session")
def cli():
    """Runs `gramline` and checks its exit status: the installed one with an `env`, else a fork."""

    def run(*arguments, status=0, env=None, **options):
        program = Path(sys.executable).with_name("gramline") if env else "gramline"
        options |= {"env": env or os.environ | forked, "timeout": 600}
        command = [program, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    with fork_server(os.environ) as forked:
        yield run


@pytest.fixture(scope="session")
def damaged():
    """Seeded copies of some bytes: cut short, or with a piece changed, dropped or added."""

    def copies(content, count):
        random = np.random.default_rng(0)
        for _ in range(count):
            at, width = int(random.integers(len(content))), int(random.integers(1, 5))
            noise = bytes(random.choice(list(b'0123456789-e"[]{},\\\0\xff'), width).tolist())
            yield [
                content[:at],
                content[:at] + noise + content[at + width :],
                content[:at] + content[at + width :],
                content[:at] + noise + content[at:],
            ][random.integers(4)]

    return copies


@pytest.fixture
def capped():
    """For fuzzing: a hang ends the process, and taking 2 GB more memory raises MemoryError."""
    before, status = resource.getrlimit(resource.RLIMIT_DATA), Path("/proc/self/status")
    if status.exists():
        used = int(re.search(r"VmData:\s*(\d+)", status.read_text())[1]) << 10
        resource.setrlimit(resource.RLIMIT_DATA, (used + (2 << 30), before[1]))
    faulthandler.dump_traceback_later(300, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()
    resource.setrlimit(resource.RLIMIT_DATA, before)
