import os

import pytest

from tunery.functions import cores


@pytest.mark.parametrize(("quota", "count"), [("150000 100000", 2), ("max 100000", 64)])
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, quota, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cores, "CPU_QUOTA", tmp_path / "cpu.max")
    cores.CPU_QUOTA.write_text(f"{quota}\n")
    assert cores.usable_cores() == count


def test_the_users_own_thread_count_holds_for_every_library():
    limits = cores.thread_limits(1000, {"OMP_NUM_THREADS": "8", "MKL_NUM_THREADS": "2"})
    assert set(limits.values()) == {"8"}
    assert "MKL_NUM_THREADS" not in limits
