import msgspec
import pytest

from hybridcf.toml_file import MAX_TOML_BYTES, TomlError, read_toml


class Shelf(msgspec.Struct, forbid_unknown_fields=True):
    width: int
    labels: list[str] = []


class Room(msgspec.Struct, forbid_unknown_fields=True):
    note: str = ""
    shelves: dict[str, Shelf] = {}


TEXT = """# Two rooms
[hall]
note = '''
[attic]
width = 3
'''
shelves.low = { width = 1 }

[attic.shelves.top]
width = 2
[attic.shelves."by the door"]
labels = [
  "tools",
]
width = 4
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        path = tmp_path / "rooms.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_toml(path, dict[str, Room])

    return read


def test_a_file_from_windows_reads_like_a_clean_one(read):
    saved = read("\ufeff" + TEXT.replace("\n", "\r\n"))
    assert saved.content == read(TEXT).content
    assert saved.content["attic"].shelves["by the door"] == Shelf(4, ["tools"])
    assert ", line 15: " in str(saved.error(["attic", "shelves", "by the door", "width"], "too wide"))


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        ("width = 4", 'width = "4"', "line 15: attic.shelves.by the door.width: Expected `int`, got `str`"),
        ("width = 1", "width = 1.5", "line 7: hall.shelves.low.width: Expected `int`"),
        ("width = 2", "widht = 2", "line 10: attic.shelves.top.widht: there is no such key"),
        ("width = 4", "", "line 11: attic.shelves.by the door: Object missing required field `width`"),
        ('"tools"', "7", "line 12: attic.shelves.by the door.labels.0: Expected `str`"),
        ("width = 2", "width = two", "line 10: this is not TOML: Invalid value"),
        ("width = 4", "width = '''4", "line 15: this is not TOML"),
        ("width = 4", "width = " + "[" * 5000, "nested too deeply"),
    ],
)
def test_an_error_names_the_line(read, good, bad, message):
    with pytest.raises(TomlError) as raised:
        read(TEXT.replace(good, bad))
    assert message in str(raised.value)


def test_a_later_error_at_a_key_that_is_not_there_names_its_table(read):
    error = read(TEXT).error(["attic", "shelves", "top", "labels"], "give one")
    assert str(error).endswith("rooms.toml, line 9: attic.shelves.top.labels: give one")


def test_what_cannot_be_read_says_why(read, tmp_path):
    with pytest.raises(TomlError, match="line 2: the text is not UTF-8"):
        read('[hall]\nnote = "café"'.encode("cp1252"))
    with pytest.raises(TomlError, match="over the limit"):
        read("#" * (MAX_TOML_BYTES + 1))
    with pytest.raises(TomlError, match="No such file"):
        read_toml(tmp_path / "absent.toml", dict[str, Room])
