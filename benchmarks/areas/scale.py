"""Two Dask workers against one, and a store on S3 against one on disk. All on loopback."""

import os
import runpy
import shutil
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from harness import Row
from projects import Trial, server

from gramline.core.files import cache_folder
from gramline.core.identity import identity
from gramline.storage.writers import write_bytes

PROJECT = """
[corpora.main]
paths = "landing"
[models.lm]
kind = "ngram"
corpus = "main"
tokenizer = "whitespace"
score = "main"
"""


def run(bench):
    with server(bench):
        if bench.wants("* on two workers"):
            yield from workers(bench, {"tiny": "1m", "usual": "10m", "large": "32m"}[bench.size])
        if bench.size == "usual" and shutil.which("weed") and bench.wants("* on S3"):
            yield from on_s3(bench)


def workers(bench, corpus):
    from distributed import LocalCluster

    warm_up, trials = bench.plain("english/1m.train.txt.zst"), {}  # Enough to reach both workers.
    text = bench.plain(f"english/{corpus}.train.txt.zst")
    for count in (1, 2):
        places = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
        with LocalCluster(n_workers=count, threads_per_worker=1, **places) as cluster:
            settings = f'cluster = "{cluster.scheduler_address}"{PROJECT}'
            for name, path in (("warm", warm_up), ("timed", text)):
                trials[count] = Trial(bench, f"{name}-{count}", settings)
                trials[count].land(path).run()
                shutil.rmtree(trials[count].folder)
    steps = ("ingest", "count", "score")
    for timed in (*((step,) for step in steps if bench.size != "tiny"), steps):
        ours, alone = trials[2].steps(*timed), trials[1].steps(*timed)
        job = f"{', '.join(timed)} on two workers"
        yield Row(job, "flow", f"english/{corpus}", ours, "", "one worker", alone)


def on_s3(bench):
    servers = runpy.run_path(str(Path(__file__).parents[2] / "tests/servers.py"))
    (bench.work / "s3").mkdir()
    s3 = servers["S3Server"](shutil.which("weed"), bench.work / "s3")
    text = bench.plain("english/10m.train.txt.zst")
    before = dict(os.environ)
    os.environ.update(s3.environment, NO_PROXY="127.0.0.1")
    s3.start()
    try:
        write_bytes([b"warm-up"], s3.url("first"))  # A new server holds this for about 15 seconds.
        local = Trial(bench, "disk", PROJECT).land(text).run()
        remote = Trial(bench, "remote", f'store = "{s3.url("timed")}"{PROJECT}').land(text).run()
        yield Row("run with the store on S3", "flow", "english/10m", remote, "", "on disk", local)
        counted = Trial(bench, "counted", f'store = "{s3.url("counted")}"{PROJECT}')
        with counting_requests() as requests:
            for version in (1, 2):
                (counted.folder / f"landing/{version}.txt").write_text(f"line {version}\n" * 9)
                for job in ("run on S3", "run with nothing to do, on S3"):
                    requests.clear()
                    timing, size = counted.run(), f"9 lines, version {version}"
                    yield Row(job, "flow", size, timing, f"{len(requests)} requests")
    finally:
        s3.stop()
        os.environ.clear()
        os.environ.update(before)
        for name in ("timed", "counted"):
            shutil.rmtree(cache_folder("stores") / identity(s3.url(name)), ignore_errors=True)


@contextmanager
def counting_requests():
    """Puts a relay before the S3 server, which notes each request that passes."""
    requests, port = [], int(os.environ["AWS_ENDPOINT_URL"].rpartition(":")[2])

    def relay(source, target, noted):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                noted += [None] * data.count(b" HTTP/1.1\r\n")
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as upstream:
                back = threading.Thread(target=relay, args=(upstream, self.request, []))
                back.start()
                relay(self.request, upstream, requests)
                back.join()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{proxy.server_address[1]}"
        yield requests
        proxy.shutdown()
