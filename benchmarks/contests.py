"""A kind beside a peer from `learners.py`."""

import json
import sys
from importlib.util import find_spec

import learners
from harness import Timing
from verbs import QUICK, Peer, Verbs


def installed(peer):
    return peer if peer and find_spec(peer.modules[0].partition(".")[0]) else None


def contest(bench, kind, labels, paths, settings, quality, peer, out="found.txt", sample=None):
    """`labels` and `paths` are those of the training and the test input.

    Given a `sample`, the peer trains on that, since the whole would take it too long, and its
    training is left out of the table.
    """
    train, test = zip(labels, paths, strict=True)
    peers = _timed(bench, peer, sample or paths[0], paths[1], out) if installed(peer) else {}
    if sample:
        peers.pop("train", None)
    inputs = {"train": train, "apply": test, "evaluate": test}
    return Verbs(bench, kind, inputs, quality, settings, peers, out).rows()


def _timed(bench, peer, train, test, out):
    """By verb. Quick work is timed again in this process, once it is warm."""
    timings, name = {}, type(peer).__name__
    for verb, path in (("train", train), ("apply", test), ("evaluate", test)):
        command = sys.executable, "-P", learners.__file__, name, verb, path, f"peer-{out}"
        whole = bench.process(command, repeats=1)
        seconds, quality = json.loads(whole.result)
        if seconds < QUICK:
            model = [] if verb == "train" else [peer.load(bench.work / f"{name}.model")]
            call, given = getattr(peer, verb), (*model, learners.read(path))
            seconds = min(seconds, bench.call(lambda c=call, g=given: c(*g), 2).seconds)
        timings[verb] = {"command": whole, "python": Timing(seconds, None)}
    return {verb: Peer(peer.name, timing, quality) for verb, timing in timings.items()}


def resized(bench, name, tiny):
    """A corpus of lines at the bench's size: every `tiny`-th line, all, or all ten times over."""
    plain = bench.plain(name)
    lines = plain.read_bytes().splitlines(keepends=True)
    lines = {"tiny": lines[::tiny], "usual": lines, "large": lines * 10}[bench.size]
    path = plain.with_name(f"{bench.size}-{plain.name}")
    path.write_bytes(b"".join(lines))
    return path, len(lines)
