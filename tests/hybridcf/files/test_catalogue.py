import json
import zipfile

import pytest

from hybridcf.files import FileError, Item, Report, load_dataset


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("price", ["1234.5", "12", "", "N/A", "#DIV/0!"], [1234.5, 12, None, None, None]),
        ("price", ["1,234.5", "$12", "1.234"], [1234.5, 12, 1.234]),
        ("price", ["1.234,5", "12,25 €", "1\xa0000"], [1234.5, 12.25, 1000]),
        ("price", ["15.00 USD", "USD 1,209.50", "9usd", "N/A"], [15, 1209.5, 9, None]),
        ("sale_price", ["15,50 SEK", "9,00 SEK"], [15.5, 9]),
        ("shipping", ["4.50 EUR"], [4.5]),
        ("paper", ["300 GSM"], ["300 GSM"]),
        ("isbn", ['=""0140449132""', '=""""'], ["0140449132", None]),
        ("pages", ['=""320""', "12"], [320, 12]),
        ("note", ['=""a """"b""""""', "=A1"], ['a "b"', "=A1"]),
        ("availability", ["weekends", "yes"], ["weekends", "yes"]),
        ("weight", ["1.234"], [1.234]),
        ("organic", ["TRUE", "no", ""], [True, False, None]),
        ("country", ["NO", "NA", "SE"], ["NO", "NA", "SE"]),
        ("country", ["NO"], ["NO"]),
        ("city", ["NULL", "Oslo", "\\N"], [None, "Oslo", None]),
        ("zip_code", ["94043"], ["94043"]),
        ("brand_id", ["12"], ["12"]),
        ("shelf", ["012", "12", "13"], ["012", "12", "13"]),
        ("brand", ["A|B", "3", "Acme\xa0Ltd"], ["A|B", "3", "Acme Ltd"]),
        ("genres", ["Crime| Drama", "War", "(no genres listed)"], [["Crime", "Drama"], ["War"], None]),
        ("sizes", ['[""S"", 38]', "[]"], [["S", 38], []]),
    ],
)
def test_a_column_gets_one_type(column, name, cells, values):
    assert [(value, type(value)) for value in column(name, cells)] == [(value, type(value)) for value in values]


@pytest.mark.parametrize(("cell", "separator"), [("1,234", ","), ("1,234", ";"), ("1.234", ";")])
def test_a_mark_that_may_be_decimal_or_thousands_needs_a_flag(column, cell, separator):
    with pytest.raises(FileError, match=f"line 3: price '{cell}'.*decimal="):
        column("price", ["5", cell], separator)
    both = [column("price", [cell], separator, decimal=mark)[0] for mark in ("point", "comma")]
    assert both == ([1.234, 1234] if "." in cell else [1234, 1.234])


def test_a_word_among_numbers_needs_a_flag(column):
    with pytest.raises(FileError, match=r"line 4: size 'M' is not a number.*text=..size"):
        column("size", ["38", "40", "M"])
    assert column("size", ["38", "40", "M"], text=("size",)) == ["38", "40", "M"]
    assert column("size", ["38", "40", "M"], ignore=("Size",)) == [None] * 3


def test_prices_in_two_currencies_are_not_compared(refusal):
    problem, options = refusal("item_id,price\n1,15.00 USD\n2,900 JPY")
    assert "line 3: price '900 JPY' is in another currency" in problem
    assert options == {"text", "ignore"}


def test_a_backslash_may_escape_a_quote(read, refusal):
    content = 'item_id,title,city\n1,"A \\"B\\", C",\\N\n2,"12\\"",C:\\dir\n'
    assert read(content)[0].items == {"1": Item('A "B", C', {}), "2": Item('12"', {"city": "C:\\dir"})}
    doubled = 'item_id,attributes\n1,"{""a"": ""x \\""y\\"""", ""b"": 1}"\n'
    assert read(doubled)[0].items["1"].attributes == {"a": 'x "y"', "b": 1}
    unquoted = 'item_id,title\n1,12\\" pizza\n'
    assert refusal(unquoted)[1] == {"escapes"}
    assert read(unquoted, escapes="backslash")[0].items["1"].title == '12" pizza'
    assert read(unquoted, escapes="none")[0].items["1"].title == '12\\" pizza'


def test_rows_that_are_too_much_together_stop_the_import(tmp_path):
    for part in "ab":
        (tmp_path / f"{part}.jsonl").write_text(json.dumps({"item_id": 1} | {f"{part}{k}": k for k in range(200)}))
    with pytest.raises(FileError, match=r"rows of '1' are too much together.*256"):
        load_dataset(tmp_path)


def test_titles_and_availability_are_not_attributes(read):
    data, report = read(
        'Product ID,Product Name,Available,Release Year\n07,"=A, ""B""",0,1999\n8,,maybe,\nTotal,,,1999'
    )
    assert data.items == {"07": Item('=A, "B"', {"release_year": 1999}, False)}
    assert [row.reason for row in report.examples] == [
        "product_id 'Total' marks a row of totals",
        "available 'maybe' is neither true nor false",
    ]


def test_files_are_joined_by_id_and_a_repeated_id_is_reported(tmp_path):
    (tmp_path / "a.csv").write_text(
        "item_id,title,brand,price\n1,Old,X,1\n1,One,A,2\n2,Two,B,3\nitem_id,title,brand,price"
    )
    (tmp_path / "b.jsonl").write_text(
        '{"item_id": 1, "price": 9, "tags": ["t"], "title": null}\n{"item_id": 3, "x": 1}'
    )
    report = Report()
    assert load_dataset(tmp_path, report=report).items == {
        "1": Item("One", {"brand": "A", "price": 9, "tags": ["t"]}),
        "2": Item("Two", {"brand": "B", "price": 3}),
        "3": Item(None, {"x": 1}),
    }
    assert "1 row with a repeated id" in report.notes[0]
    assert [row.reason for row in report.examples] == ["repeats the header"]


def test_ratings_under_unknown_names_are_not_taken_for_users(read):
    content = "customer,artikel,note\n" + "".join(f"c{k % 2},a{k},4\n" for k in range(6))
    with pytest.raises(FileError, match=r"4 rows repeat an earlier customer.*item_column=.*kind='users'"):
        read(content)
    assert len(read(content, item_column="artikel", rating_column="note")[0]) == 6
    assert read(content, kind="users")[0].users["c1"] == {"artikel": "a5", "note": 4}


def test_a_file_of_events_means_what_it_would_on_the_topic(tmp_path):
    events = [
        {"item_id": "a", "title": "New", "timestamp": 1_600_000_020},
        {"item_id": "a", "title": "Old", "attributes": {"rating": None, "n": 1}, "timestamp": 1_600_000_010},
        {"item_id": "a", "available": False, "rating": None},
        {"item_id": "b", "title": "Gone"},
        {"item_id": "b", "deleted": True, "timestamp": 1_600_000_000},
    ]
    (tmp_path / "items.jsonl").write_text("\n".join(map(json.dumps, events)))
    (tmp_path / "ratings.csv").write_text("user_id,item_id,rating\nu,a,4\nu,b,4")
    data = load_dataset(tmp_path)
    assert (data.items, list(data.item_ids)) == ({"a": Item("New", {"n": 1}, False)}, ["a"])


@pytest.mark.parametrize(("id_name", "flag"), [("{}_id", "is_deleted"), ("{}_id", "Deleted"), ("id", "deleted")])
def test_a_deleted_flag_in_a_table_that_is_saved_as_json_never_erases(read, id_name, flag):
    users, items = (json.dumps({id_name.format(side): "1", flag: True, "timestamp": 1e9}) for side in ("user", "item"))
    data, report = read(users, "users.jsonl")
    assert data.users == {"1": {flag: True}}
    assert any("erases no user" in note for note in report.notes) == (flag == "deleted")
    assert read(items, "items.jsonl")[0].items == {"1": Item(None, None, False)}


@pytest.mark.parametrize(("as_of", "n_notes"), [(0, 1), (1.7e9, 0)])
def test_an_erasure_without_a_date_is_not_taken_in_silence(read, as_of, n_notes):
    data, report = read('{"user_id": "u", "attributes": {}}\n{"user_id": "u", "deleted": true}', "u.jsonl", as_of=as_of)
    assert (data.users, sum("--as-of now" in note for note in report.notes)) == ({}, n_notes)


def test_a_deleted_flag_in_a_table_hides_and_never_erases(read):
    assert read("sku,name,is_deleted\n1,A,1\n2,B,0")[0].items == {"1": Item("A", None, False), "2": Item("B")}


def test_what_a_worker_would_refuse_is_rejected_with_its_line(read):
    lines = [{"user_id": 1, "age": 3}, {"user_id": 2, "address": {"city": "X"}}, {"user_id": 3, "bio": "x" * 40_000}]
    data, report = read("\n".join(map(json.dumps, lines)), "u.jsonl")
    assert data.users == {"1": {"age": 3}}
    assert [(row.number, row.remedies[0].option == "ignore") for row in report.examples] == [(2, True), (3, True)]


def test_a_bare_id_column_is_told_by_the_file_name_or_a_flag(read):
    assert read("id,age\n1,30", "customers.csv")[0].users == {"1": {"age": 30}}
    assert read("id,name,rating\n1,A,4.5", "products.csv")[0].items == {"1": Item("A", {"rating": 4.5})}
    with pytest.raises(FileError, match="kind='users' or kind='items'"):
        read("id,age\n1,30")
    assert list(read("id,age\n1,30", kind="users")[0].users) == ["1"]
    with pytest.raises(FileError, match="id or sku could be the item column"):
        read("id,sku,name\n1,S,A")
    assert list(read("id,sku,name\n1,S,A", item_column="id")[0].items) == ["1"]


LAYOUTS = {
    "100K": {
        "u.data": "1\t2\t4\t881250949\n",
        "u1.base": "9\t9\t1\t881250949\n",
        "u.user": "1|24|F|writer|01002\n",
        "u.item": ("2|Café (1995)|01-Jan-1995||url|0|1|0|0|0|0|1" + 12 * "|0" + "\n").encode("latin-1"),
    },
    "1M": {
        "ratings.dat": "1::2::4::881250949\n",
        "users.dat": "1::F::24::20::01002\n",
        "movies.dat": "2::Café (1995)::Action|Crime\n".encode("latin-1"),
    },
    "MovieTweetings": {
        "ratings.dat": "1::2::4::881250949\n",
        "users.dat": "1::139564917\n",
        "movies.dat": "2::Café (1995)::Action|Crime\n",
    },
    "CSV editions": {
        "ratings.csv": "userId,movieId,rating,timestamp\r\n1,2,4.0,881250949\r\n",
        "movies.csv": "movieId,title,genres\r\n2,Café (1995),Action|Crime\r\n",
        "tags.csv": "userId,movieId,tag,timestamp\r\n1,2,funny,881250949\r\n",
        "links.csv": "movieId,imdbId,tmdbId\r\n2,0114709,862\r\n",
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_public_layouts_as_zips_and_as_folders(tmp_path, rows, layout):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for name, content in (LAYOUTS[layout] | {"README.txt": "Read me", "../__MACOSX/._x.csv": "\0"}).items():
            archive.writestr(f"set/{name}".replace("set/../", ""), content)
        archive.extractall(tmp_path / "unpacked")
    person = {"age": 24, "gender": "F", "occupation": "writer"}
    for path in ("set.zip", "unpacked", "unpacked/set"):
        data = load_dataset(tmp_path / path)
        assert rows(data) == [("1", "2", 4, 881250949)]
        genre = "genres" if layout == "CSV editions" else "genre"
        assert data.items == {"2": Item("Café (1995)", {genre: ["Action", "Crime"], "year": 1995})}
        assert data.users == {"MovieTweetings": {"1": {}}, "CSV editions": {}}.get(layout, {"1": person})


@pytest.mark.parametrize(
    ("name", "n_ratings", "top", "item_id", "title"),
    [
        ("ml-100k", 100_000, 5, "1", "Toy Story (1995)"),
        ("ml-1m", 988_922, 5, "73", "Misérables, Les (1995)"),
        ("movietweetings", 141_695, 10, "0002844", "Fantômas - À l'ombre de la guillotine (1913)"),
        ("amazon-2023", 25_023, 5, "B0BTLTVR1X", "Zydeco Chop Chop Cajun Seasoning Base, 8 Ounce"),
    ],
)
def test_the_public_data_reads_whole(public_data, name, n_ratings, top, item_id, title):
    data = load_dataset(public_data / name)
    assert (len(data), data.rating_range) == (n_ratings, (0, top))
    assert data.items[item_id].title.startswith(title)
    assert set(data.item_ids) <= set(data.items)
