"""Mixtures and selection, beside the scripts that people write around KenLM for them.

Parliament is the domain. It is mixed with general English, and picked out of it. The scripts have
one thread, so Gramline has one beside them. Quality is on rows that are held out.
"""

import inspect
import sys

import kenlm_peer
import numpy as np
from harness import ONE_THREAD, Row
from projects import flow_row

import gramline

# General English, and how many sentences of the domain to train on.
SIZES = {"tiny": ("1m.test", 500), "usual": ("1m.train", 5000), "large": ("10m.train", 50_000)}
WHITESPACE = ("--tokenizer", "whitespace")
PEER = "kenlm script"


def fit_weights(models, lines):
    probs = 10 ** np.array([[p for s in lines for p, _, _ in m.full_scores(s)] for m in models])
    weights = np.full(len(models), 1 / len(models))
    for _ in range(20):
        weights = weights * (probs / (weights @ probs)).mean(axis=1)
    return weights.tolist()


def mixed_scores(models, lines):
    probs = 10 ** np.array([[p for s in lines for p, _, _ in m.full_scores(s)] for m in models])
    starts = np.cumsum([0] + [len(line.split()) + 1 for line in lines[:-1]])
    return np.add.reduceat(np.log10(probs.mean(axis=0)), starts).tolist()


def differences(models, lines):
    domain, general = models
    return [(general.score(s) - domain.score(s)) / (len(s.split()) + 1) for s in lines]


def _script(bench, function, stems, path):
    """A peer's function as a whole process, which reads a file and writes what it finds."""
    program = f"""import json, kenlm{", numpy as np" * (function is not differences)}
{inspect.getsource(function)}
models = [kenlm.Model(stem + ".bin") for stem in {stems!r}]
json.dump({function.__name__}(models, open({path!r}).read().splitlines()), open("peer.json", "w"))
"""
    return bench.process([sys.executable, "-c", program])


def _timings(bench, function, stems, path):
    """The peer in this process and as a command."""
    if not kenlm_peer.INSTALLED:
        return None, None
    models = [kenlm_peer.load(bench, stem) for stem in stems]
    lines = (bench.work / path).read_text("utf-8").splitlines()
    return bench.call(lambda: function(models, lines)), _script(bench, function, stems, path)


def run(bench):
    corpus, count = SIZES[bench.size]
    random = np.random.default_rng(0)
    pairs = bench.plain("bitext/hansards-360k.tsv.zst").read_text("utf-8").split("\n")[1:-1]
    debates = list(dict.fromkeys(pair.split("\t")[0].lower() for pair in pairs))
    debates = [debates[i] for i in random.permutation(len(debates))]
    general = bench.plain(f"english/{corpus}.txt.zst").read_text("utf-8").splitlines()
    held_out = {"general": general[-count // 5 :], "domain": debates[2 * count :][: count // 5]}
    general = general[: -count // 5]
    pool = general[count // 5 :] + debates[count : 2 * count]
    files = {
        "domain": debates[:count],
        "general": general[count // 5 :][:count],
        "dev": general[: count // 5] + debates[-count // 5 :],
        "pool": [pool[i] for i in random.permutation(len(pool))],
    }
    for name, lines in files.items():
        (bench.work / f"{name}.txt").write_text("\n".join(lines) + "\n", "utf-8")
    training = None
    if kenlm_peer.INSTALLED:
        first, second = (kenlm_peer.train(bench, f"{s}.txt", s, 3) for s in ("domain", "general"))
        training = first + second
    yield from _mixture(bench, files, held_out["general"] + held_out["domain"])
    yield from _selector(bench, files, training, held_out["domain"])


def _used(bench, kind, model, pool, inside, whole):
    label, single, peer = f"{len(pool):,} rows", bench.one_thread(), PEER if inside else ""
    for verb, more in (("apply", ("--out", "scores.jsonl")), ("evaluate", ())):
        if bench.wants(job := f"{kind} {verb}{ONE_THREAD}", "python"):
            ours = single.call(lambda verb=verb: getattr(model, verb)(pool))
            yield Row(job, "python", label, ours, "", peer, inside)
        if bench.wants(job, "command"):
            ours = single.gramline(verb, kind, "pool.txt", *more)
            yield Row(job, "command", label, ours, "", peer, whole)


def _mixture(bench, files, held_out):
    stems, dev = ["domain", "general"], files["dev"]
    parts = {s: gramline.train("ngram", files[s], order=3, tokenizer="whitespace") for s in stems}
    for stem, part in parts.items():
        part.save(bench.work / stem)
    job, single = f"mixture train{ONE_THREAD}", bench.one_thread()
    ours = single.call(lambda: gramline.train("mixture", dev, uses=parts))
    bits = [lm.evaluate(held_out)["value"][0].as_py() for lm in (ours.result, *parts.values())]
    quality = f"{bits[0]:.3f} bits a byte; best part {min(bits[1:]):.3f}"
    inside, whole = _timings(bench, fit_weights, stems, "dev.txt")
    label, peer = f"{len(dev):,} rows", PEER if inside else ""
    yield Row(job, "python", label, ours, quality, peer, inside)
    uses = [word for stem in stems for word in ("--use", f"{stem}={stem}")]
    command = single.gramline("train", "mixture", "dev.txt", *uses, "--out", "mixture")
    yield Row(job, "command", label, command, "", peer, whole)
    scoring = _timings(bench, mixed_scores, stems, "pool.txt")
    yield from _used(bench, "mixture", ours.result, files["pool"], *scoring)
    settings = 'uses = { domain = "../domain", general = "../general" }'
    if bench.wants("mixture run"):
        beside = peer and peer + ONE_THREAD, whole
        yield flow_row(bench, "mixture", bench.work / "dev.txt", label, settings, *beside)


def _selector(bench, files, training, held_out):
    pool, label = files["pool"], f"{len(files['domain']):,} rows"
    settings = {"general": bench.work / "pool.txt", "tokenizer": "whitespace"}
    ours = bench.call(lambda: gramline.train("selector", files["domain"], **settings))
    inside, whole = _timings(bench, differences, ["domain", "general"], "pool.txt")

    def quality(scores):
        """Of a model of the best twentieth of the pool."""
        best = [pool[i] for i in np.argsort(scores)[: len(pool) // 20]]
        bits = gramline.train("ngram", best, order=3).evaluate(held_out)["value"][0].as_py()
        return f"{bits:.3f} bits a byte"

    our_quality = quality(ours.result.apply(pool)["score"].to_numpy())
    # The selector also reads the whole pool to draw two samples, and trains on each.
    trainer = f"{kenlm_peer.TRAINER}, given a sample of the pool"
    peer = (trainer, training, quality(inside.result)) if inside else ()
    yield Row("selector train", "python", label, ours, our_quality, *peer)
    arguments = "domain.txt", "--general", "pool.txt", *WHITESPACE, "--out", "selector"
    command = bench.gramline("train", "selector", *arguments)
    yield Row("selector train", "command", label, command, "", *peer[:2])
    yield from _used(bench, "selector", ours.result, pool, inside, whole)
    toml = 'general = "../pool.txt"\ntokenizer = "whitespace"'
    if bench.wants("selector run"):
        yield flow_row(bench, "selector", bench.work / "domain.txt", label, toml, *peer[:2])
