"""Plain words for the signals that an answer names, so that whoever shows them needs no model."""

from collections.abc import Iterable, Mapping

from hybridcf.messages.answers import ScoredItem, ScoredUser

# These are the signals of the lists that no model ranks, and those that any list can have.
_OF_NO_MODEL = {
    "overlap": "The two go with the same people or items",
    "agreement": "How well the ratings of the two agree",
    "attributes": "The attributes of the two are alike",
    "text": "The titles, descriptions or embeddings of the two are alike",
    "bought_together": "It is bought with the item, and not in its place",
    "same_basket": "People put it in the same basket",
    "same_visit": "People come to it in the same visit",
    "with_similar_items": "People come to it in the same visit as items like this one",
    "trending_liked": "Many people have wanted it of late",
    "trending_long": "Many people have wanted it over a longer time",
    "liked_similar_items": "They have liked items like this one",
    "generous_rater": "They tend to like what they try",
    "near_copy": "It is much like one that is already there",
    "boost": "The request boosts or buries it",
    "pin": "The request pins it to this place",
    "explore": "Few have been shown it, and this place is for exploring",
    "at_most": "It gave way to others, because a page had enough of its kind",
    "beyond_shortlist": "It is not among the likeliest candidates",
}


def described(entries: Iterable[ScoredItem | ScoredUser], of_model: Mapping[str, str]) -> dict[str, str]:
    """The words for each signal behind these entries that has any. The model's own come first."""
    names = dict.fromkeys(name for entry in entries if entry.because for name in entry.because.signals)
    return {name: words for name in names if (words := of_model.get(name) or _OF_NO_MODEL.get(name))}
