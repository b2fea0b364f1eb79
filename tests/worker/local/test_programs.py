"""The cache that downloads go into."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from worker.local.programs import cached


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_of_several_who_start_together_one_fills_a_folder():
    filled = []

    def fill(folder):
        filled.append(folder)
        (folder / "file").write_text("whole")

    with ThreadPoolExecutor(8) as pool:
        texts = list(pool.map(lambda _: (cached("tool", fill) / "file").read_text(), range(8)))
    assert (len(filled), texts) == (1, ["whole"] * 8)


def test_a_failed_download_leaves_nothing_that_passes_for_whole():
    def fail(folder):
        (folder / "half").touch()
        raise ConnectionError

    with pytest.raises(ConnectionError):
        cached("tool", fail)
    assert [file.name for file in cached("tool", lambda folder: (folder / "whole").touch()).iterdir()] == ["whole"]
