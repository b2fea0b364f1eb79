import numpy as np
import pytest

from hybridcf import Recommender

NOW = 1e6
COLOURS = ["red", "green", "blue", "black", "white", "pink"]
KINDS = ["shampoo", "razor", "candle", "towel", "mirror", "comb", "soap", "brush", "lamp", "mug", "vase", "rug"]
N_ITEMS = 600


def ids(entries):
    return [entry.item_id for entry in entries]


def kind_of(entry):
    return entry.item_id.split("-")[0]


def shop(with_titles=True):
    """More items than a list has candidates, all in one category, and customers who buy at random."""
    rng, engine = np.random.default_rng(0), Recommender()
    items = [f"{KINDS[k % len(KINDS)]}-{k}" for k in range(N_ITEMS)]
    for k, item in enumerate(items):
        title = f"brand{rng.integers(40)} line{rng.integers(150)} {item.split('-')[0]}, {k % 9} oz"
        engine.register_item(item, {"category": "home"}, title=title if with_titles else None, timestamp=k)
    users, bought = rng.integers(1500, size=4000), rng.choice(items, 4000)
    engine.track_many(users, bought, "purchase", np.linspace(1e3, NOW - 1e3, 4000))
    return engine


def embed_by_kind(engine):
    rng = np.random.default_rng(1)
    centres = dict(zip(KINDS, rng.normal(size=(len(KINDS), 384)) + 2, strict=True))
    for item in list(engine.ids("item")):
        engine.register_item(item, embedding=centres[item.split("-")[0]] + rng.normal(size=384), timestamp=1e3)
    return centres


def buy_together(engine, name, items, n_baskets):
    rows = [(f"{name}{k}", item) for k in range(n_baskets) for item in items]
    engine.track_many(*zip(*rows, strict=True), "purchase", np.full(len(rows), NOW))


@pytest.mark.parametrize(
    "fields", [{"title": "Moroccan Argan Oil Shampoo, 16 oz"}, {"attributes": {"summary": "A shampoo."}}]
)
def test_a_new_item_finds_its_kind_by_its_words(fields):
    engine = shop()
    engine.register_item("new", **fields)
    assert set(map(kind_of, engine.similar_items("new"))) == {"shampoo"}


def test_a_new_item_finds_its_kind_by_its_embedding():
    engine = shop(with_titles=False)
    engine.register_item("new", embedding=embed_by_kind(engine)["vase"])
    assert set(map(kind_of, engine.similar_items("new"))) == {"vase"}


def test_titles_without_spaces_find_their_kind():
    engine = Recommender()
    for item, title in enumerate(
        ["無添加シャンプー", "ステンレス水筒", "薬用シャンプー詰替", "子供用水筒", "木製の椅子"]
    ):
        engine.register_item(item, title=title)
    assert [ids(engine.similar_items(item, fill=False)) for item in (0, 1)] == [["2"], ["3"]]


def test_films_are_not_alike_by_their_year():
    engine = Recommender()
    for title in ("Toy Story (1995)", "Heat (1995)", "Toy Story 2 (1999)", "Fargo (1996)"):
        engine.register_item(title, title=title)
    assert ids(engine.similar_items("Toy Story (1995)", fill=False)) == ["Toy Story 2 (1999)"]


def test_many_people_outweigh_the_title_but_one_person_does_not():
    engine = shop()
    buy_together(engine, "one", ["shampoo-0", "lamp-8"], 1)
    assert set(map(kind_of, engine.similar_items("shampoo-0", n=5))) == {"shampoo"}
    buy_together(engine, "many", ["shampoo-0", "lamp-8"], 30)
    assert ids(engine.similar_items("shampoo-0", n=1)) == ["lamp-8"]


def test_a_few_shared_buyers_do_not_make_substitutes_of_items_whose_long_titles_share_nothing():
    engine = shop()
    engine.register_item("decals", title="Butterfly nail art decals, water transfer stickers for women")
    engine.register_item("kit", title="Acrylic nail art tools kit with glitter powder and stickers")
    engine.register_item("gloves", title="Organic cotton moisturizing eczema gloves, overnight dry hand care")
    for item in ("decals", "gloves"):
        buy_together(engine, item, [item], 5)
    buy_together(engine, "few", ["decals", "gloves"], 3)
    assert ids(engine.similar_items("decals", n=2)) == ["kit", "gloves"]
    buy_together(engine, "many", ["decals", "gloves"], 10)
    assert ids(engine.similar_items("decals", n=2)) == ["gloves", "kit"]


@pytest.mark.parametrize("by", ["title", "embedding"])
def test_a_new_item_reaches_those_who_liked_its_like_and_not_those_who_disliked_it(by):
    engine = shop()
    embed_by_kind(engine)
    vector = np.random.default_rng(2).normal(size=384) + 2
    for item, size in (("old", "small"), ("new", "large")):
        fields = {"title": f"Alpine trekking tent, {size}"} if by == "title" else {"embedding": vector}
        engine.register_item(item, timestamp=2e3, **fields)

    def listed(event, **options):
        return engine.recommend(history=[{"item_id": "old", "event": event}], timestamp=NOW, explain=True, **options)

    (new,) = [entry for entry in listed("view", fill=False) if entry.item_id == "new"]
    assert [influence.item_id for influence in new.because.items] == ["old"]
    assert "new" not in ids(listed("dislike", n=300))
    (repelled,) = listed("dislike", candidates=["new"])
    assert repelled.because.signals["words" if by == "title" else "embedding"] < 0


def test_diversity_reads_titles():
    engine, history = shop(), [{"item_id": f"shampoo-{12 * k}", "event": "view"} for k in range(4)]
    plain, varied = (engine.recommend(history=history, timestamp=NOW, diversity=value) for value in (0, 0.8))
    assert list(map(kind_of, plain)).count("shampoo") >= 4
    assert list(map(kind_of, varied)).count("shampoo") <= 2


@pytest.fixture(scope="module")
def fad():
    """A shop whose six best-sellers are one bag in six colours."""
    engine = shop()
    for colour in COLOURS:
        engine.register_item(f"bag-{colour}", title=f"Jumbo retro shopping bag, {colour}")
    buy_together(engine, "fan", [f"bag-{colour}" for colour in COLOURS], 12)
    return engine


def test_a_strangers_list_is_not_one_thing_in_six_colours(fad):
    assert set(map(kind_of, fad.recommend("stranger", n=6, timestamp=NOW, diversity=1e-9))) == {"bag"}
    kinds = list(map(kind_of, fad.recommend("stranger", n=6, timestamp=NOW)))
    assert kinds[0] == "bag"
    assert kinds.count("bag") <= 2


def test_a_strangers_pages_join_up_with_descending_scores_that_are_explained(fad):
    whole = fad.recommend("stranger", n=1000, timestamp=NOW, explain=True)
    pages = [fad.recommend("stranger", n=35, offset=offset, timestamp=NOW) for offset in range(0, len(whole), 35)]
    paged = [entry for page in pages for entry in page]
    assert ids(paged) == ids(whole)
    assert [entry.score for entry in paged[:300]] == [entry.score for entry in whole[:300]]
    assert len(set(ids(whole))) == N_ITEMS + len(COLOURS)
    assert (np.diff([entry.score for entry in whole]) <= 0).all()
    assert any("near_copy" in entry.because.signals for entry in whole)
    for entry in whole:
        assert sum(entry.because.signals.values()) == pytest.approx(entry.score, abs=1e-4)


def test_without_text_a_strangers_list_is_in_the_order_of_the_model():
    engine = shop(with_titles=False)
    plain, untouched = (engine.recommend("stranger", n=50, timestamp=NOW, diversity=value) for value in (0, 1e-15))
    assert [entry.score for entry in plain] == [entry.score for entry in untouched]


def test_together_prefers_a_complement_to_other_colours_and_to_what_is_in_every_basket():
    engine = shop()
    for colour in COLOURS:
        engine.register_item(f"tent-{colour}", title=f"Alpine trekking tent, {colour}")
    tents = [f"tent-{colour}" for colour in COLOURS]
    buy_together(engine, "camper", [*tents, "pegs", "postage"], 20)
    buy_together(engine, "collector", [*tents, "postage"], 10)
    buy_together(engine, "anyone", ["postage"], 3000)
    found = ids(engine.together(["tent-red"]))
    assert found[0] == "pegs"
    assert found.index("postage") > 1


def test_a_new_item_goes_with_what_its_like_goes_with():
    engine = shop()
    for item in ("old", "new"):
        engine.register_item(item, title=f"Alpine trekking tent, {item}")
    buy_together(engine, "camper", ["old", "pegs"], 20)
    assert ids(engine.together(["new"], n=1)) == ["pegs"]
    assert engine.together(["new"], fill=False) == []


def test_an_item_without_the_head_of_the_title_is_less_alike():
    engine = shop()
    engine.register_item("oil", title="Moroccan Argan Oil")
    engine.register_item("new", title="Moroccan Argan Oil Shampoo, 16 oz")
    signals = {entry.item_id: entry.because.signals for entry in engine.similar_items("new", explain=True)}
    engine.register_item("new", title="Shampoo, Moroccan Argan Oil")
    (headless,) = engine.similar_items("new", candidates=["oil"], explain=True)
    assert signals["oil"]["text"] < 0.5 * headless.because.signals["text"]


def test_together_lowers_what_a_few_customers_have_in_every_order():
    engine = shop()
    orders = [["mug-9", "postage"], ["rug-11", "postage"], ["tent", "pegs", "postage"]]
    for day, order in enumerate(orders):
        rows = [(f"abroad{k}", item) for k in range(20) for item in order if item != "pegs" or k < 12]
        engine.track_many(*zip(*rows, strict=True), "purchase", np.full(len(rows), NOW + day * 86_400))
    assert ids(engine.together(["tent"], n=2)) == ["pegs", "postage"]
