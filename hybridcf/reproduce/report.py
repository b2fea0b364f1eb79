"""Results as tables, and tables as Markdown and plots."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    note: str
    row_label: str
    columns: dict[str, str]  # each heading, and the format of its figures
    rows: dict[str, list[float]]
    plot: Literal["bars", "lines"] | None = None  # lines need numbers as row names
    axis_label: str = ""
    plotted: tuple[str, ...] = ()  # by default, every column

    def figure(self, row: str, column: str) -> float:
        return self.rows[row][list(self.columns).index(column)]

    def cells(self) -> list[list[str]]:
        return [
            [self.row_label, *self.columns],
            *([name, *map(format, figures, self.columns.values())] for name, figures in self.rows.items()),
        ]


def as_markdown(tables: list[Table], with_plots: bool) -> str:
    lines = ["# The papers' experiments"]
    for table in tables:
        header, *rows = ([_as_text(cell) for cell in row] for row in table.cells())
        lines += ["", f"## {table.title}", "", table.note, ""]
        lines += [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
        if with_plots and table.plot:
            lines += ["", f"![{table.title}]({table.name}.png)"]
    return "\n".join(lines) + "\n"


def _as_text(cell: str) -> str:
    r"""Feature names come from the data, and must not turn into markup.

    >>> print(_as_text("genre.<b>|x\ny"))
    genre.\<b\>\|x y
    """
    return re.sub(r"([\\`*_<>|\[\]&])", r"\\\1", " ".join(cell.split()))


def save_plot(table: Table, path: Path) -> None:
    """Needs matplotlib."""
    from matplotlib.figure import Figure

    columns = table.plotted or tuple(table.columns)
    height = 4.5 if table.plot == "lines" else 1.6 + len(table.rows) * (0.08 + 0.16 * len(columns))
    figure = Figure(figsize=(9, height), layout="constrained")
    panel = figure.subplots()
    for k, column in enumerate(columns):
        figures = [table.figure(row, column) for row in table.rows]
        if table.plot == "lines":
            style = "--" if "held out" in column else "-"
            colour = f"C{k % (len(columns) // 2) if 'held out' in columns[-1] else k}"
            panel.plot([float(row) for row in table.rows], figures, style, color=colour, marker=".", label=column)
        else:
            places = [row + 0.8 * (k + 0.5) / len(columns) - 0.4 for row in range(len(figures))]
            bars = panel.barh(places, figures, 0.8 / len(columns), label=column)
            panel.bar_label(bars, [format(value, table.columns[column]) for value in figures], padding=3, fontsize=8)
    if table.plot == "lines":
        panel.set(xlabel=table.row_label, ylabel=table.axis_label)
    else:
        panel.set_yticks(range(len(table.rows)), list(table.rows), parse_math=False)
        panel.set(xlabel=table.axis_label, ylim=(len(table.rows) - 0.5, -0.5), xmargin=0.1)
    panel.spines[["top", "right"]].set_visible(False)
    figure.suptitle(table.title)
    if len(columns) > 1:
        figure.legend(loc="outside right center", frameon=False, fontsize=8)
    figure.savefig(path, dpi=110)
