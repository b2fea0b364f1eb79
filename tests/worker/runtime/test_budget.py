import pytest

from worker.runtime.budget import MB, default_mb


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/", {"memory.max": 1000 * MB}),
        (
            "0::/system.slice/shop.service",
            {"system.slice/shop.service/memory.max": "max", "system.slice/memory.max": 1000 * MB},
        ),
        ("5:cpu:/\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 1000 * MB}),
    ],
)
def test_the_default_follows_a_limit_of_a_container_or_of_systemd(tmp_path, membership, limits):
    without = default_mb(tmp_path)
    files = {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert default_mb(tmp_path) == 900 != without
