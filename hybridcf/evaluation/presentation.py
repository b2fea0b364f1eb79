"""An evaluation as rows of text, and as a plot."""

from pathlib import Path

from hybridcf.evaluation.results import Estimate, Evaluation, Group
from hybridcf.evaluation.systems import BASELINES

_FIGURES = {"ndcg": "nDCG@{n}", "hit_rate": "Hit rate@{n}", "coverage": "Coverage", "mae": "MAE", "rmse": "RMSE"}
_ERRORS = ("mae", "rmse")


def heading(result: Evaluation) -> str:
    order = "in time order" if result.dated else "in random order, because they have no dates"
    low, high = result.rating_range
    return (
        f"{result.name}: {result.n_ratings:,} ratings {order}, tuned once on the first {result.n_learnt_first:,}.\n"
        f"The scale is {low:g} to {high:g}, and {result.liked_from:g} or more counts as liked. "
        "Brackets hold 95% confidence intervals."
    )


def group_title(result: Evaluation, group: str) -> str:
    return {
        "all": "All users",
        "new": f"New users (under {result.established_from} ratings)",
        "established": "Established users",
    }[group]


def rows(result: Evaluation, group: Group) -> list[list[str]]:
    header = ["", *(label.format(n=result.list_length) for label in _FIGURES.values())]
    return [header] + [[name, *(_cell(getattr(own, f)) for f in _FIGURES)] for name, own in group.scores.items()]


def _cell(estimate: Estimate | None) -> str:
    if estimate is None:
        return "-"
    return f"{estimate.value:.3f}" + ("" if estimate.low is None else f" [{estimate.low:.3f}, {estimate.high:.3f}]")


def verdict(group: Group) -> str | None:
    """The first model against the better baseline, on the same cases."""
    name, scores = next(iter(group.scores.items()))
    gain = scores.ndcg_over_baseline
    if gain is None or gain.low is None or gain.high is None:
        return None
    words = "is ahead of" if gain.low > 0 else "is behind" if gain.high < 0 else "cannot be told apart from"
    return f"{name} {words} {group.baseline}: nDCG {gain.value:+.3f} [{gain.low:+.3f}, {gain.high:+.3f}]"


def save_plot(result: Evaluation, path: Path) -> None:
    """A row of panels for each group of users. Needs matplotlib."""
    from matplotlib.figure import Figure

    groups = {name: group for name, group in result.groups.items() if group.n_predictions}
    figure = Figure(figsize=(14, 0.9 + 2.1 * len(groups)), layout="constrained")
    figure.suptitle(f"{result.name}: {result.n_ratings:,} ratings, with 95% confidence intervals", parse_math=False)
    panels = figure.subplots(max(1, len(groups)), len(_FIGURES), sharex="col", sharey=True, squeeze=False)
    for row, (name, group) in zip(panels, groups.items(), strict=False):
        row[0].set_ylabel(group_title(result, name).replace(" (", "\n("))
        row[0].set_yticks(range(len(group.scores)), list(group.scores))
        row[0].set_ylim(len(group.scores) - 0.5, -0.5)
        for panel, field in zip(row, _FIGURES, strict=True):
            panel.spines[["top", "right"]].set_visible(False)
            panel.grid(axis="x", color="#e5e7eb")
            panel.tick_params(labelbottom=True)
            for place, (system, scores) in enumerate(group.scores.items()):
                if estimate := getattr(scores, field):
                    colour = "#6b7280" if system in BASELINES else "#2563eb"
                    if estimate.low is not None:
                        panel.hlines(place, estimate.low, estimate.high, color=colour, alpha=0.4, linewidth=4)
                    panel.plot(estimate.value, place, "o", color=colour, clip_on=False)
    for panel, (field, label) in zip(panels[0], _FIGURES.items(), strict=True):
        better = "lower" if field in _ERRORS else "higher"
        panel.set_title(f"{label.format(n=result.list_length)} ({better} is better)", fontsize=11)
        if field not in _ERRORS:
            panel.set_xlim(left=0)
    figure.savefig(path, dpi=110)
