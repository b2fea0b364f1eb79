"""Plain words for what a tuning round reports. The commands, the metrics and the dashboard all read them here."""

import re

FIGURES = {
    "ndcg": "How near the top the next wanted item is (nDCG; higher is better)",
    "later_ndcg": "How well one list serves over the following days (nDCG; higher is better)",
    "rank_loss": "How far the next wanted item trails the rest (lower is better)",
    "sameness": "Share of places that two users' lists have in common (lower is more personal)",
    "coverage": "Share of items that are in anyone's list",
    "mae": "Average miss of a predicted rating (MAE)",
    "rmse": "Typical miss, where large ones count more (RMSE)",
}
_SEARCHES = {"ranking": "Lists of new items", "rating": "Predicted ratings", "again": "Lists with seen items"}
_HEADINGS = _SEARCHES | {"rank": _SEARCHES["ranking"], "strength": "How much each event counts"}
_OF_A_QUESTION = re.compile("(.+?)_(ndcg|rank_loss)")


def split_figure(name: str) -> tuple[str, str]:
    """The question that a figure judges, which is empty for lists of new items, and the figure's own name.

    >>> split_figure("goal.purchase_rank_loss"), split_figure("later_ndcg")
    (('goal.purchase', 'rank_loss'), ('', 'later_ndcg'))
    """
    found = None if name in FIGURES else _OF_A_QUESTION.fullmatch(name)
    return (found[1], found[2]) if found else ("", name)


def figure_in_words(name: str) -> str:
    """A name that another release has stored stays as it is.

    >>> figure_in_words("again_rank_loss")
    'Lists with seen items: how far the next wanted item trails the rest (lower is better)'
    >>> figure_in_words("goal.again_ndcg")
    'Lists for the goal again: how near the top the next wanted item is (nDCG; higher is better)'
    """
    question, figure = split_figure(name)
    words = FIGURES.get(figure, name)
    if not question:
        return words
    return f"{search_in_words(question)}: {words[0].lower()}{words[1:]}"


def search_in_words(name: str) -> str:
    """What one search of a round fits."""
    if name.startswith("goal."):
        return f"Lists for the goal {name.removeprefix('goal.')}"
    return _SEARCHES.get(name) or FIGURES.get(name, name)


def weight_heading(name: str) -> str:
    """What a weight of the adaptive model helps to decide.

    >>> weight_heading("goal.purchase.trend.same_day"), weight_heading("rank.trend")
    ('Lists for the goal purchase', 'Lists of new items')
    """
    first, *rest = name.split(".")
    if first == "goal":
        return search_in_words(f"goal.{rest[0]}")
    return _HEADINGS.get(first, "Other weights")
