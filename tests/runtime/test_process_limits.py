import math
import subprocess
import sys
from types import SimpleNamespace

import pytest

from dgt.runtime import memory, process_limits
from dgt.runtime.errors import OutOfMemoryError
from dgt.runtime.memory import GB, MB

CGROUP_LAYOUTS = {
    "version 2, limited by an ancestor": (
        "0::/job/step",
        {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000", "job/memory.max": GB},
        (2.5, GB),
    ),
    "version 2, unlimited": ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, (math.inf, math.inf)),
    "version 1, mounted at the container's group": (
        "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc",
        {"cpu/cpu.cfs_quota_us": 50000, "cpu/cpu.cfs_period_us": 100000, "memory/memory.limit_in_bytes": GB},
        (0.5, GB),
    ),
    "version 1, unlimited": (
        "2:cpu:/",
        {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000},
        (math.inf, math.inf),
    ),
}


@pytest.mark.parametrize("membership, files, expected", CGROUP_LAYOUTS.values(), ids=CGROUP_LAYOUTS)
def test_cgroup_limits_are_parsed(tmp_path, monkeypatch, membership, files, expected):
    for name, content in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(process_limits, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(process_limits, "CGROUP_MEMBERSHIP", tmp_path / "membership")
    limits = process_limits.get_cpu_quota.__wrapped__(), process_limits.get_memory_limit.__wrapped__()
    assert limits == expected


@pytest.mark.parametrize("limit, expected", [(math.inf, 4 * GB), (GB, 576 * MB), (100 * MB, 64 * MB)])
def test_default_budget_respects_the_memory_limit(monkeypatch, limit, expected):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=64 * GB, available=64 * GB))
    monkeypatch.setattr(memory, "get_memory_limit", lambda: limit)
    assert memory.compute_default_memory() == expected


def test_allocation_above_the_memory_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(memory, "get_memory_limit", lambda: MB)
    with pytest.raises(OutOfMemoryError, match=r"the matrix needs 0\.1 GB of memory and 0\.0 GB is free"):
        memory.require_memory(100 * MB, "the matrix")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
@pytest.mark.parametrize("limit_in_kb, exit_code", [(480_000, 1), (1_000_000, 0)])
def test_fit_under_an_address_space_limit_finishes_or_prints_one_line(tmp_path, limit_in_kb, exit_code):
    script = f'ulimit -v {limit_in_kb}; exec "$0" -m dgt fit cmc --method smo -j 32 -o model.dgt'
    command = ["bash", "-c", script, sys.executable]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert result.returncode == exit_code, result.stderr
    if exit_code:
        assert result.stderr.count("\n") == 1 and "ulimit -v" in result.stderr
