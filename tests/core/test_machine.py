"""Limits are read from made-up /proc and cgroup folders, laid out as Linux documents them."""

import os
import tempfile
from pathlib import Path

import pytest

from gramline.core import files, machine
from gramline.core.limits import default_limits, limited, limits

MB = 1 << 20


@pytest.fixture
def process(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)

    def make(groups, mounts, contents):
        lines = [
            f"30 20 0:9 {root} {tmp_path}/{point} rw shared:1 - {system}"
            for root, point, system in mounts
        ]
        for name, text in (contents | {"cgroup": groups, "mountinfo": "\n".join(lines)}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        return tmp_path

    return make


def test_the_tightest_of_nested_groups_counts(process):
    contents = {
        "c g/pod/memory.max": 700 * MB,
        "c g/pod/cpu.max": "max 100000",
        "c g/pod/app/memory.max": "max",
        "c g/pod/app/cpu.max": "250000 100000",
        "c g/other/memory.max": MB,
    }
    found = process("0::/pod/app", [("/", r"c\040g", "cgroup2 cgroup2 rw")], contents)
    assert (machine.cores(found), machine.memory(found)) == (3, 700 * MB)


@pytest.mark.parametrize(("quota", "cores"), [(50000, 1), (-1, 16), (6400000, 16)])
def test_a_container_of_version_1_sees_its_own_group_at_the_mount(process, quota, cores):
    mounts = [
        ("/docker/a", "cpu", "cgroup cgroup rw,cpu,cpuacct"),
        ("/docker/a", "memory", "cgroup cgroup rw,memory"),
    ]
    contents = {
        "cpu/cpu.cfs_quota_us": quota,
        "cpu/cpu.cfs_period_us": 100000,
        "memory/memory.limit_in_bytes": 512 * MB,
    }
    found = process("4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/", mounts, contents)
    assert (machine.cores(found), machine.memory(found)) == (cores, 512 * MB)


def test_defaults_leave_room_in_a_container_and_little_memory_allows_few_threads():
    found = [default_limits(2, size).memory // MB for size in (None, 1 << 40, 1024 * MB, 64 * MB)]
    assert found == [4096, 4096, 768, 256]
    with limited(threads=64, memory="512MB"):
        assert limits().threads == 2


def test_the_nearest_mount_says_whether_a_folder_is_in_ram(process):
    found = process("", [("/", "tmp", "tmpfs tmpfs rw"), ("/", "tmp/disk", "ext4 /dev/a rw")], {})
    in_ram = [machine.is_in_ram(found / name, found) for name in ("tmp/a", "tmp/disk/a", "tmp2")]
    assert in_ram == [True, False, False]


def test_scratch_files_avoid_a_temporary_folder_in_ram(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(files, "is_in_ram", lambda folder: folder == tmp_path)
    assert files.Scratch().folder.parent == Path("/var/tmp")
