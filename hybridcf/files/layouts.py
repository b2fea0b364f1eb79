"""The files of MovieLens and MovieTweetings that have no header, known by their names."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import pyarrow as pa

from hybridcf.files.delimited import Dialect, read_batches
from hybridcf.files.options import ReadOptions
from hybridcf.files.report import Report
from hybridcf.files.sources import Source, beside, open_lines, plain_name
from hybridcf.files.table import Batch, Table

_RATING_NAMES = ("user_id", "item_id", "rating", "timestamp")
_GENRES_100K = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary", "Drama"),
    *("Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi", "Thriller", "War", "Western"),
)
_OCCUPATIONS_1M = (
    *("other", "academic/educator", "artist", "clerical/admin", "college/grad student", "customer service"),
    *("doctor/health care", "executive/managerial", "farmer", "homemaker", "K-12 student", "lawyer", "programmer"),
    *("retired", "sales/marketing", "scientist", "self-employed", "technician/engineer", "tradesman/craftsman"),
    *("unemployed", "writer"),
)
_YEAR = re.compile(r"\((\d{4})\)(?!.*\(\d{4}\))")

Adapter = Callable[[Batch], None]


def open_layout(source: Source, options: ReadOptions) -> Table | None:
    name = plain_name(source)
    adapters: list[Adapter] = []
    if re.fullmatch(r"u\.data|u[1-5ab]\.(base|test)", name):
        dialect = Dialect(_RATING_NAMES, "\t")
    elif name == "ratings.dat":
        dialect = Dialect(_RATING_NAMES, "::")
    elif name == "u.user":
        dialect = Dialect(("user_id", "age", "gender", "occupation", ""), "|")
    elif name == "u.item":
        dialect = Dialect(("item_id", "title", "", "", "", *_GENRES_100K), "|", "latin-1")
        adapters = [_join_genre_flags, add_year]
    elif name == "users.dat" and _is_movielens_1m(source):
        dialect = Dialect(("user_id", "gender", "age", "occupation", ""), "::")
        adapters = [_name_occupations]
    elif name == "users.dat":  # MovieTweetings: the other column is a Twitter id
        dialect = Dialect(("user_id", ""), "::")
    elif name == "movies.dat":
        encoding = "latin-1" if _is_movielens_1m(beside(source, "users.dat")) else "utf-8"
        dialect, adapters = Dialect(("item_id", "title", "genre"), "::", encoding), [add_year]
    else:
        return None
    dialect = replace(dialect, encoding=options.encoding or dialect.encoding)
    names = [name for name in dialect.names if name and name not in _GENRES_100K]
    table = Table(str(source), names, lambda table, report: read_batches(source, dialect, table, report), "text")
    return adapted(table, *adapters)


def adapted(table: Table, *adapters: Adapter) -> Table:
    def batches(outer: Table, report: Report) -> Iterator[Batch]:
        for batch in table.batches(outer, report):
            for adapt in adapters:
                adapt(batch)
            yield batch

    return replace(table, batches=batches)


def add_year(batch: Batch) -> None:
    """These data sets end a film's title with its year."""
    years = map(_YEAR.search, batch.values("title"))
    batch.columns["year"] = pa.array([year[1] if year else "" for year in years], pa.string())


def _is_movielens_1m(users: Source) -> bool:
    if not users.is_file():
        return False
    with open_lines(users, "latin-1") as lines:
        return lines.read().count("::") == 4


def _join_genre_flags(batch: Batch) -> None:
    rows = zip(*(batch.columns.pop(genre).to_pylist() for genre in _GENRES_100K), strict=True)
    genres = ["|".join(genre for genre, flag in zip(_GENRES_100K, row, strict=True) if flag == "1") for row in rows]
    batch.columns["genre"] = pa.array(genres, pa.string())


def _name_occupations(batch: Batch) -> None:
    """As numbers, the codes would count as near to and far from each other."""
    names = {str(code): name for code, name in enumerate(_OCCUPATIONS_1M)}
    batch.columns["occupation"] = pa.array([names.get(code, code) for code in batch.values("occupation")], pa.string())
