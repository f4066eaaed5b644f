"""Real servers on the loopback address, as fixtures."""

import base64
import hmac
import json
import os
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import ExitStack
from email.utils import formatdate

import pytest

_PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]
# A new master adds a second volume only after 15 seconds, and writes wait for that.
_ONE_VOLUME = {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}


class S3Server:
    """SeaweedFS with one bucket: a process that keeps the data, and a gateway that speaks S3."""

    bucket = "corpora"

    def __init__(self, program, folder):
        with ExitStack() as stack:
            listeners = [
                stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in _PORTS
            ]
            self._ports = {
                name: own.getsockname()[1] for name, own in zip(_PORTS, listeners, strict=True)
            }
        self._program, self._folder, self._processes = program, folder, {}
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._ports['s3.port']}",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "dummy-access-key",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret-key",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        keys = {"accessKey": "dummy-access-key", "secretKey": "dummy-secret-key"}
        user = {"name": "tests", "credentials": [keys], "actions": ["Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))

    def url(self, key=""):
        return f"s3://{self.bucket}/{key}"

    def start(self):
        self.start_storage()
        self.start_gateway()

    def start_storage(self):
        """It does not wait. For its first 15 seconds, SeaweedFS holds back all writes but one."""
        flags = {name: port for name, port in self._ports.items() if not name.startswith("s3.")}
        flags |= {
            "dir": self._folder,
            "ip": "127.0.0.1",
            "master.telemetry": "false",
            "master.raftHashicorp": "true",
            "master.electionTimeout": "300ms",
            "master.heartbeatInterval": "100ms",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 32,
            "volume.minFreeSpace": "100MiB",
            "filer": "true",
        }
        self._launch("server", flags)

    def start_gateway(self):
        flags = {
            "filer": f"127.0.0.1:{self._ports['filer.port']}.{self._ports['filer.port.grpc']}",
            "port": self._ports["s3.port"],
            "port.grpc": self._ports["s3.port.grpc"],
            "port.iceberg": 0,
            "config": self._folder / "s3.json",
        }
        self._launch("s3", flags)
        deadline = time.monotonic() + 90
        while not self._is_ready():
            has_died = any(process.poll() is not None for process in self._processes.values())
            if has_died or time.monotonic() > deadline:
                pytest.fail(
                    "SeaweedFS did not start:\n" + (self._folder / "log").read_text()[-3000:]
                )
            time.sleep(0.1)

    def _launch(self, part, flags):
        options = [f"-{name}={value}" for name, value in flags.items()]
        command = [self._program, part, "-ip.bind=127.0.0.1", *options]
        with (self._folder / "log").open("ab") as log:
            self._processes[part] = subprocess.Popen(
                command, cwd=self._folder, env=os.environ | _ONE_VOLUME, stdout=log, stderr=log
            )

    def _is_ready(self):
        """Asks S3, and then stores a file through the filer, which also makes the bucket."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        path = f"http://127.0.0.1:{self._ports['filer.port']}/buckets/{self.bucket}/.ready"
        try:
            opener.open(self.environment["AWS_ENDPOINT_URL"] + "/healthz", timeout=5).close()
            opener.open(urllib.request.Request(path, b"ready", method="PUT"), timeout=5).close()
        except OSError:
            return False
        return True

    def crash(self, seconds):
        """Breaks off every request, and refuses all others for a while."""
        self._kill("s3")
        time.sleep(seconds)
        self.start_gateway()

    def stop(self):
        for part in list(self._processes):
            self._kill(part)

    def _kill(self, part):
        process = self._processes.pop(part)
        process.kill()
        process.wait()


@pytest.fixture(scope="session", autouse=True)
def s3_storage(request, tmp_path_factory):
    """An S3Server with no gateway yet, or None. It starts now, so that no test waits for it."""
    program = shutil.which("weed")
    is_wanted = any({"s3", "bucket"} & set(item.fixturenames) for item in request.session.items)
    if not (program and is_wanted):
        yield None
        return
    server = S3Server(program, tmp_path_factory.mktemp("s3"))
    server.start_storage()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def s3(s3_storage):
    """A running S3Server, with its address and dummy keys in the environment."""
    if s3_storage is None:
        pytest.skip("needs SeaweedFS: put its `weed` program, from conda-forge, on PATH")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in (s3_storage.environment | {"NO_PROXY": "127.0.0.1"}).items():
            patch.setenv(name, value)
        s3_storage.start_gateway()
        yield s3_storage


_AZURE_ACCOUNT, _AZURE_KEY = "tests", base64.b64encode(b"dummy-account-key").decode()


def _create_container(endpoint, name):
    """Clients of blobs cannot make a container, so this signs the one request itself."""
    headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2021-08-06"}
    resource = f"/{_AZURE_ACCOUNT}/{_AZURE_ACCOUNT}/{name}\nrestype:container"
    signed = "PUT" + "\n" * 12 + "".join(f"{k}:{v}\n" for k, v in headers.items()) + resource
    signature = hmac.digest(base64.b64decode(_AZURE_KEY), signed.encode(), "sha256")
    headers["Authorization"] = f"SharedKey {_AZURE_ACCOUNT}:{base64.b64encode(signature).decode()}"
    url = f"{endpoint}/{name}?restype=container"
    request = urllib.request.Request(url, headers=headers, method="PUT")
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60).close()


@pytest.fixture(scope="session")
def azure(tmp_path_factory):
    """The URL of a container in Azurite, with its address and a dummy key in the environment."""
    program = shutil.which("azurite-blob")
    if program is None:
        pytest.skip("needs Azurite: put its `azurite-blob` program, from npm, on PATH")
    flags = ["--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck", "--silent"]
    server = subprocess.Popen(
        [program, *flags, "--blobHost", "127.0.0.1", "--blobPort", "0"],
        cwd=tmp_path_factory.mktemp("azure"),
        env=os.environ | {"AZURITE_ACCOUNTS": f"{_AZURE_ACCOUNT}:{_AZURE_KEY}"},
        stdout=subprocess.PIPE,
        text=True,
    )
    with server, pytest.MonkeyPatch.context() as patch:
        try:
            address = next(line.split()[-1] for line in server.stdout if "listens on" in line)
            endpoint = f"{address}/{_AZURE_ACCOUNT}"
            _create_container(endpoint, "corpora")
            for name in [name for name in os.environ if name.startswith("AZURE_")]:
                patch.delenv(name)
            patch.setenv("AZURE_STORAGE_ACCOUNT_NAME", _AZURE_ACCOUNT)
            patch.setenv("AZURE_STORAGE_ACCOUNT_KEY", _AZURE_KEY)
            patch.setenv("AZURE_STORAGE_ENDPOINT", endpoint)
            patch.setenv("NO_PROXY", "127.0.0.1")
            yield "az://corpora"
        finally:
            server.kill()
