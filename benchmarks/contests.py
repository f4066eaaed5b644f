"""A kind beside a peer from `learners.py`."""

import json
import sys
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import learners
from harness import Timing, fastest
from verbs import QUICK, Peer, Verbs


def installed(peer):
    """The peer, or None if its library is missing."""
    return peer if peer and find_spec(peer.modules[0].partition(".")[0]) else None


def contest(bench, kind, labels, paths, settings, quality, peer, out="found.txt", sample=None):
    """`labels` and `paths` are those of the training and the test input.

    Given a `sample`, the peer trains on that, since the whole would take it too long, and its
    training is left out of the table.
    """
    train, test = zip(labels, paths, strict=True)
    peers = _timed(bench, kind, peer, sample or paths[0], paths[1], out) if installed(peer) else {}
    if sample:
        peers.pop("train", None)
    inputs = {"train": train, "apply": test, "evaluate": test}
    return Verbs(bench, kind, inputs, quality, settings=settings, peers=peers, out=out).rows()


def _timed(bench, kind, peer, train, test, out):
    """By verb. Quick work is timed again in this process, once it is warm."""
    timings, name = {}, type(peer).__name__
    for verb, path in (("train", train), ("apply", test), ("evaluate", test)):
        is_shown = bench.wants(f"{kind} {verb}*") or (
            verb == "train" and bench.wants(f"{kind} run")
        )
        if verb == "apply" and not is_shown:  # The other two are needed for the peer's quality.
            continue
        command = sys.executable, "-P", learners.__file__, name, verb, path, f"peer-{out}"
        runs = [bench.process(command, 1) for _ in range(bench.repeats if is_shown else 1)]
        reports = [json.loads(run.result) for run in runs]
        inside = fastest([Timing(seconds, cpu_seconds) for seconds, cpu_seconds, _ in reports])
        if is_shown and inside.seconds < QUICK:
            model = [] if verb == "train" else [peer.load(bench.work / f"{name}.model")]
            warm = bench.call(partial(getattr(peer, verb), *model, learners.read(path)))
            inside = min(inside, replace(warm, result=None), key=lambda timing: timing.seconds)
        timings[verb] = {"command": fastest(runs), "python": inside}
    quality = reports[0][-1]  # The last verb was `evaluate`.
    return {
        verb: Peer(peer.name, timing, quality, peer.has_one_thread)
        for verb, timing in timings.items()
    }


def resized(bench, name, tiny_stride):
    """A corpus of lines at the bench's size: one in `tiny_stride`, all, or all ten times over."""
    plain = bench.plain(name)
    lines = plain.read_bytes().splitlines(keepends=True)
    lines = {"tiny": lines[::tiny_stride], "usual": lines, "large": lines * 10}[bench.size]
    path = plain.with_name(f"{bench.size}-{plain.name}")
    path.write_bytes(b"".join(lines))
    return path, len(lines)
