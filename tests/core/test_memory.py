"""The memory limit holds, or the work is refused. benchmarks/areas/memory.py tries every kind."""

import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import gramline
from gramline.core.limits import limited
from gramline.core.mapping import release_all_pages
from gramline.core.memory import TooLarge
from gramline.core.resident import resident, trim_allocators
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.models.text import vocabulary
from gramline.models.text.tokens import Tokens

MB = 1 << 20
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads memory from /proc")
_REPORTING_PEAK = """
import atexit, re
from gramline.cli import main
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
main()
"""


@on_linux
@pytest.mark.parametrize("command", ["ngrams", "train index --out index"])
def test_a_process_stays_within_the_least_limit(
    command, english, cli, tmp_path, environment_with_pandas
):
    text = "\n".join(english["text"].to_pylist()) + "\n"
    (tmp_path / "small.txt").write_text(text)
    (tmp_path / "large.txt").write_text(text * (24 * MB // len(text)))
    cli(*command.split(), "small.txt", cwd=tmp_path)  # It compiles the kernels.
    arguments = [*command.split(), "large.txt", "--memory", "256MB", "--threads", "16"]
    program = [sys.executable, "-c", _REPORTING_PEAK, *arguments]
    printed = subprocess.check_output(program, cwd=tmp_path, env=environment_with_pandas)
    assert int(printed.split()[-1]) << 10 <= 256 * MB


@on_linux
def test_spilled_pages_leave_memory_and_come_back_unchanged():
    values = np.arange(4 * MB)
    spilled = Spill(share=0).copy(values)
    before = resident().mapped
    release_all_pages()
    assert resident().mapped <= before - 0.9 * values.nbytes
    np.testing.assert_array_equal(spilled, values)


def test_items_that_do_not_fit_together_take_turns():
    turn = threading.Lock()

    def work(item):
        assert turn.acquire(blocking=False)
        threading.Event().wait(0.005)
        turn.release()
        return item

    with limited(threads=4, memory="1GB"):
        assert list(parallel_map(work, range(8), cost=lambda _: 600 * MB)) == list(range(8))


def test_a_giant_row_is_refused_by_training_applying_and_cleaning():
    rows = pa.table({"text": ["a b", "a " * (4 * MB)]})
    model = gramline.train("ngram", rows[:1])
    with limited(memory="256MB"):
        for work in (
            lambda: gramline.train("ngram", rows),
            lambda: model.apply(rows),
            lambda: gramline.clean(rows, ["repair"]),
        ):
            with pytest.raises(TooLarge, match=r"a row of 8\.0MB do not fit in 256MB"):
                work()


def test_a_group_that_does_not_fit_stops_training_and_is_not_left_out():
    words = " ".join(f"w{number}" for number in range(3000))
    rows = pa.table({"text": ["a b", words], "lang": ["small", "large"]})
    with pytest.raises(TooLarge, match="large: 3,000 classes do not fit"):
        gramline.train("word-classes", rows, by="lang", classes=3000, memory="256MB")


def test_a_file_with_a_row_too_long_to_read_is_not_set_aside(project):
    settings = '[corpora.main]\npaths = "landing"\nentropy = false\nbad_rows = "quarantine"\n'
    project.write("landing/a.txt", ["short", "x" * (66 * MB)])
    with pytest.raises(gramline.GramlineError, match="Raise memory"):
        project.configure('memory = "512MB"\n' + settings).run()
    assert not project.sql("FROM batches").num_rows


def test_one_thread_also_holds_for_numpy():
    from threadpoolctl import threadpool_info

    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    np.ones((2, 2)) @ np.ones((2, 2))
    before = blas_threads()
    with limited(threads=1):
        assert blas_threads() <= {1}
    assert blas_threads() == before


@on_linux
def test_a_vocabulary_takes_no_more_to_grow_than_it_has_checked_for(monkeypatch):
    checked, half_full = [], 1 << 22
    monkeypatch.setattr(vocabulary, "check_free", lambda size, *_: checked.append(size))
    words = pa.array(np.arange(half_full + 1)).cast(pa.string())
    table, last = vocabulary.Vocabulary.of(words[:half_full]), Tokens.whole(words[half_full:])
    checked.clear()
    trim_allocators()
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from what is held.
    before = peak_bytes()
    table.add(last)
    assert 0 < peak_bytes() - before <= sum(checked)


def peak_bytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10
