"""KenLM's programs and module, where they are installed."""

import importlib.util
import multiprocessing
import os
import shlex
import shutil
import time

from harness import Timing, fastest

INSTALLED = bool(shutil.which("lmplz") and importlib.util.find_spec("kenlm"))
TRAINER, SCORER = "lmplz into build_binary", "kenlm module"


def _lmplz(bench, text, order, *flags):
    """On small text, claiming 1 GB would take longer than the work."""
    memory = "1G" if (bench.work / text).stat().st_size > 4 << 20 else "100M"
    flags += "-S", memory, "-T", ".", "--discount_fallback", "--skip_symbols"
    return [str(part) for part in ("lmplz", "-o", order, *flags, "--text", text)]


def estimate(bench, text, stem):
    """Writes STEM.arpa."""
    return bench.process([*_lmplz(bench, text, 5), "--arpa", f"{stem}.arpa"])


def train(bench, text, stem, order=5, flags=()):
    """Writes STEM.bin. Through a pipe both programs work at once, and no ARPA file is written."""
    lmplz = shlex.join(_lmplz(bench, text, order, *flags))
    return bench.process(["sh", "-c", f"{lmplz} | build_binary /dev/stdin {stem}.bin"])


def load(bench, stem):
    import kenlm

    return kenlm.Model(str(bench.work / f"{stem}.bin"))


def perplexity(model, lines):
    return 10 ** (-sum(map(model.score, lines)) / sum(len(line.split()) + 1 for line in lines))


def score_on_every_core(model, lines, repeats):
    """The module holds the GIL, so each core gets a process. Starting those is not timed."""
    cores = os.cpu_count()
    _inherited.update(model=model, lines=lines)
    with multiprocessing.get_context("fork").Pool(cores) as pool:

        def once():
            start = time.perf_counter()
            shares = pool.map(_score_share, [slice(n, None, cores) for n in range(cores)], 1)
            return Timing(time.perf_counter() - start, sum(cpu for cpu, _ in shares))

        return fastest([once() for _ in range(repeats)])


_inherited = {}  # What the processes have without its being copied to them.


def _score_share(share):
    start = time.process_time()
    scores = list(map(_inherited["model"].score, _inherited["lines"][share]))
    return time.process_time() - start, scores
