"""A kind beside a peer from `learners.py`: three verbs, in Python and as commands, and a flow."""

import json
import sys
from importlib.util import find_spec

import learners
from harness import Row, Timing
from projects import flow_row

import gramline

QUICK = 1.0  # Seconds. A peer's quicker work is timed again in this process, once it is warm.


def installed(peer):
    return peer if peer and find_spec(peer.modules[0].partition(".")[0]) else None


def contest(bench, kind, labels, paths, settings, describe, peer, out="found.txt", sample=None):
    """`labels` and `paths` are those of the training and the test input.

    `describe` puts a list of metrics into words. Given a `sample`, the peer trains on that, since
    the whole would take it too long, and its training is left out of the table.
    """
    seen, new = paths
    repeats = 1 if bench.size == "large" else None
    theirs, quality = _peer_timings(bench, installed(peer), sample or seen, new, out)
    if sample:
        theirs = {key: timing for key, timing in theirs.items() if key[0] != "train"}

    def row(verb, interface, ours, own):
        other, label = theirs.get((verb, interface)), labels[verb != "train"]
        beside = (peer.name, other, quality) if other else ()
        return Row(f"{kind} {verb}", interface, label, ours, own, *beside)

    table = learners.read(seen)
    trained = bench.call(lambda: gramline.train(kind, table, **settings), repeats)
    model, table = trained.result, learners.read(new)
    evaluated = bench.call(lambda: model.evaluate(table), repeats)
    own = describe(evaluated.result["value"].to_pylist())
    yield row("train", "python", trained, own)
    yield row("apply", "python", bench.call(lambda: len(model.apply(table)), repeats), own)
    yield row("evaluate", "python", evaluated, own)
    table = None

    options = [f"--{name}={value}" for name, value in settings.items()]
    for verb, *arguments in (
        ("train", kind, seen, *options, "--out", "model"),
        ("apply", "model", new, "--out", out),
        ("evaluate", "model", new),
    ):
        yield row(verb, "command", bench.gramline(verb, *arguments, repeats=repeats), own)

    toml = "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
    beside = ()
    if ("train", "command") in theirs:
        beside = peer.name, theirs["train", "command"] + theirs["evaluate", "command"]
    yield flow_row(bench, kind, seen, labels[0], toml, *beside)


def _peer_timings(bench, peer, seen, new, out):
    """By verb and interface, and the peer's quality."""
    timings, quality, name = {}, "", type(peer).__name__
    for verb, path in (("train", seen), ("apply", new), ("evaluate", new)) if peer else ():
        command = sys.executable, "-P", learners.__file__, name, verb, path, f"peer-{out}"
        timings[verb, "command"] = whole = bench.process(command, repeats=1)
        seconds, quality = json.loads(whole.result)
        timings[verb, "python"] = Timing(seconds, None)
        if seconds < QUICK:
            model = [] if verb == "train" else [peer.load(bench.work / f"{name}.model")]
            call, given = getattr(peer, verb), (*model, learners.read(path))
            again = bench.call(lambda call=call, given=given: call(*given), 2).seconds
            timings[verb, "python"] = Timing(min(seconds, again), None)
    return timings, quality


def resized(bench, name, tiny):
    """A corpus of lines at the bench's size: every `tiny`-th line, all, or all ten times over."""
    plain = bench.plain(name)
    lines = plain.read_bytes().splitlines(keepends=True)
    lines = {"tiny": lines[::tiny], "usual": lines, "large": lines * 10}[bench.size]
    path = plain.with_name(f"{bench.size}-{plain.name}")
    path.write_bytes(b"".join(lines))
    return path, len(lines)
