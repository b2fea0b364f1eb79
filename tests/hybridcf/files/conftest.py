import pytest

from hybridcf.files import ReadOptions, Report, load_dataset


@pytest.fixture
def read(tmp_path):
    """Saves the content, loads it, and gives the data set and the report."""

    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        report = Report()
        return load_dataset(tmp_path / name, ReadOptions(**options), report), report

    return read


@pytest.fixture
def rows():
    return lambda data: list(zip(data.user_ids, data.item_ids, data.ratings.tolist(), data.times.tolist(), strict=True))
