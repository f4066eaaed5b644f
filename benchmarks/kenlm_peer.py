"""KenLM's programs and module, where they are installed."""

import importlib.util
import shutil

INSTALLED = bool(shutil.which("lmplz") and importlib.util.find_spec("kenlm"))
TRAINER, SCORER = "lmplz, build_binary", "kenlm module"


def estimate(bench, text, stem, order=5):
    """Writes STEM.arpa. On small text, claiming 1 GB would take longer than the work."""
    memory = "1G" if (bench.work / text).stat().st_size > 4 << 20 else "100M"
    flags = ["-o", order, "-S", memory, "-T", ".", "--discount_fallback", "--skip_symbols"]
    return bench.process(["lmplz", *flags, "--text", text, "--arpa", f"{stem}.arpa"], repeats=1)


def build(bench, stem):
    """Writes STEM.bin from STEM.arpa."""
    return bench.process(["build_binary", f"{stem}.arpa", f"{stem}.bin"], repeats=1)


def train(bench, text, stem, order=5):
    return estimate(bench, text, stem, order) + build(bench, stem)


def load(bench, stem):
    import kenlm

    return kenlm.Model(str(bench.work / f"{stem}.bin"))


def perplexity(model, lines):
    return 10 ** (-sum(map(model.score, lines)) / sum(len(line.split()) + 1 for line in lines))
