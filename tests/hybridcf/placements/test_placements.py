"""The file, the options that a request takes from it, and the variant that a user gets."""

from collections import Counter

import pytest

from hybridcf import Recommender
from hybridcf.errors import RequestError
from hybridcf.toml_file import TomlError

SPLIT = """
[home]
n = 3
[home.variants.personal]
share = {}
[home.variants.control]
share = {}
kind = "trending"
"""
USERS = [f"user{k}" for k in range(2000)]


@pytest.fixture
def shop():
    engine = Recommender()
    for k in range(12):
        engine.register_item(f"i{k}", {"brand": f"b{k % 3}"})
        engine.track_many([f"u{k}"] * 3, [f"i{(k + step) % 12}" for step in range(3)], "purchase")
    return engine


@pytest.fixture
def apply(shop, tmp_path):
    def write_and_apply(text):
        (tmp_path / "p.toml").write_text(text)
        shop.apply_placements(tmp_path / "p.toml")

    return write_and_apply


def variants(shop, placement="home"):
    return {user: shop.state.experiments.live[placement].variant_for(user) for user in USERS}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[home]\nn = 3\ncount = 4", "line 3: home.count: there is no such option. Choose from kind, n,"),
        ("\n", "the file is empty. To remove all placements,"),
        ("[home]\n\nn = 0", "line 3: home.n: n must be between 1 and 1000"),
        ('[home]\nn = "ten"', "line 2: home.n: Expected `int`"),
        ('[home]\nuser_id = "u1"', "line 2: home.user_id: there is no such option"),
        ('[home]\nkind = "status"', "line 2: home.kind: kind must be one of recommend,"),
        ("[home]\nkind = []", "line 2: home.kind: kind must be one of recommend,"),
        ("# Lists\nn = 3", "line 2: n: an option must stand under"),
        ('["home page"]', "line 1: home page: a name has"),
        ("[home]\n[home.variants.a]\nn = 2", "line 2: home.variants.a.share: a variant needs a share"),
        ("[home.variants.a]\nshare = 50", "line 2: home.variants.a.share: a variant needs a share from 0 to 1"),
        ("[home.variants.a]\nshare = nan", "line 2: home.variants.a.share"),
        (SPLIT.format(0.5, 0.4), "line 7: home.variants.control.share: the shares add up to 0.9, not 1"),
        ("[home]\nvariants = 2", "line 2: home.variants: give 1 to 16 tables"),
        ("[home.variants.a]\nshare = 1\nfilter = { price = { below = 3 } }", "line 3: home.variants.a.filter"),
        ("\n[home]\noffset = 20000\nexplore = 0.1", "line 2: home: with pin, at_most or explore, offset must"),
        (
            '[home]\nkind = "rerank"\nfilter = { price = { max = 3 } }',
            "line 3: home.filter: filter does not apply to rerank",
        ),
        (f"[home]\nexclude = [{10**23}]", "line 2: home.exclude: a number has over 64 bits"),
        ("[home]\nn = 3\n[home]", "line 3: this is not TOML"),
        ("".join(f"[p{k}]\n" for k in range(101)), "line 101: p100: the limit is 100 placements"),
    ],
)
def test_a_bad_file_changes_nothing_and_its_line_is_named(shop, apply, text, message):
    apply("[home]\nn = 2")
    with pytest.raises(TomlError) as refusal:
        apply(text)
    assert message in str(refusal.value)
    assert len(shop.recommend("u0", placement="home")) == 2


def test_a_requests_own_options_come_first_even_where_they_are_the_defaults(shop, apply):
    apply('[home]\nn = 2\nseen = "only"')
    assert {entry.item_id for entry in shop.recommend("u0", placement="home")} < {"i0", "i1", "i2"}
    assert len(shop.recommend("u0", 10, placement="home")) == 3
    assert len(shop.recommend("u0", 10, placement="home", seen="exclude")) == 9
    assert shop.recommend("u0", placement="home").variant == "default"
    assert shop.recommend("u0").tracking is None


def test_what_does_not_apply_to_a_variants_kind_is_passed_over(shop, apply):
    kinds = ["recommend", "trending", "together", "similar_items"]
    tables = "".join(f'[product.variants.{kind}]\nshare = 0.25\nkind = "{kind}"\n' for kind in kinds)
    apply(f'[product]\nn = 2\ngoal = "purchase"\nseen = "include"\n{tables}')
    lists = {(got := shop.recommend(user, placement="product", item_id="i4")).variant: got for user in USERS[:40]}
    assert sorted(lists) == sorted(kinds)
    assert lists["together"] == shop.together(["i4"], 2)
    assert lists["similar_items"] == shop.similar_items("i4", 2)


def test_an_unknown_placement_and_a_missing_field_are_errors_that_count_nothing(shop, apply):
    apply('[cart]\nkind = "together"')
    with pytest.raises(RequestError, match="there is no placement 'hmoe'"):
        shop.recommend("u0", placement="hmoe")
    with pytest.raises(RequestError, match="together needs item_ids"):
        shop.recommend("u0", placement="cart")
    with pytest.raises(RequestError, match="placement does not apply to profile"):
        shop.ask({"kind": "profile", "user_id": "u0", "placement": "cart"})
    assert shop.report()["cart"]["default"].lists == 0


def test_shares_are_kept_and_a_larger_one_only_gains_users(shop, apply):
    apply(SPLIT.format(0.1, 0.9) + SPLIT.format(0.1, 0.9).replace("home", "mail"))
    before, in_mail = variants(shop), variants(shop, "mail")
    assert Counter(before.values())["personal"] == pytest.approx(200, abs=40)
    assert sum(before[user] == in_mail[user] == "personal" for user in USERS) == pytest.approx(20, abs=13)
    apply(SPLIT.format(0.5, 0.5))
    moves = Counter(zip(before.values(), variants(shop).values(), strict=True))
    assert moves["personal", "control"] == 0
    assert moves["control", "personal"] == pytest.approx(800, abs=70)
    apply(SPLIT.format(0, 1))
    assert set(variants(shop).values()) == {"control"}


def test_a_merged_visitor_takes_the_users_variant(shop, apply):
    apply(SPLIT.format(0.5, 0.5))
    own = shop.recommend("u0", placement="home").variant
    visitor = next(user for user, variant in variants(shop).items() if variant != own)
    shop.merge_user("u0", visitor)
    assert shop.recommend(visitor, placement="home").variant == own


def test_an_experiment_ends_only_when_its_variants_differ_in_another_way(shop, apply):
    apply(SPLIT.format(0.5, 0.5))
    first = shop.recommend("u0", placement="home")
    apply(SPLIT.format(0.5, 0.5).replace("n = 3", "n = 4") + "[cart]")
    second = shop.recommend("u0", placement="home")
    assert (len(second), second.tracking) == (4, first.tracking)
    apply(SPLIT.format(0.5, 0.5).replace("n = 3", 'kind = "trending"'))
    shop.track("u0", first[0].item_id, "click", tracking=first.tracking)
    assert shop.recommend("u0", placement="home").tracking != first.tracking
    assert shop.report()["home"][first.variant].events == {}
    for version in (1, 2):
        ended = shop.report(version)["home"][first.variant]
        assert (ended.lists, ended.events, ended.ended is None) == (2, {"click": 1}, False)


def test_columns_of_many_lists_carry_the_tracking(shop, apply):
    apply(SPLIT.format(0.5, 0.5))
    table = shop.recommend_many(USERS[:8], placement="home")
    expected = [shop.recommend(user, placement="home") for user in table["user_id"]]
    assert table["variant"] == [each.variant for each in expected]
    assert table["tracking"] == [each.tracking for each in expected]
    assert (len(table["item_id"]), len(set(table["variant"]))) == (24, 2)


def test_many_lists_from_several_processes_are_those_of_one_and_are_all_counted(shop, apply, monkeypatch):
    monkeypatch.setattr("hybridcf.recommender._USERS_A_PART", 3)
    apply(SPLIT.format(0.5, 0.5))
    users = [*USERS[:20], *(f"u{k}" for k in range(12)), "u0"]
    forked = shop.recommend_many(users, placement="home", timestamp=2e9, processes=2)
    figures = shop.report()["home"].values()
    assert (sum(each.lists for each in figures), sum(each.users for each in figures)) == (33, 32)
    assert forked == shop.recommend_many(users, placement="home", timestamp=2e9, processes=1)
    assert forked["user_id"] == [user for user in users for _ in range(3)]
    with pytest.raises(RequestError, match="processes must be between 1 and"):
        shop.recommend_many(users, processes=0)


@pytest.mark.parametrize("kind", ["together", "similar_items"])
def test_a_product_page_shows_nothing_that_the_user_has_hidden(shop, apply, kind):
    apply(f'[product]\nkind = "{kind}"\npin = {{ i5 = 1 }}')
    shop.track("u4", "i5", "hide")
    listed = {
        user: [entry.item_id for entry in shop.recommend(user, placement="product", item_id="i4")]
        for user in ("u3", "u4")
    }
    assert ("i5" in listed["u3"], "i5" in listed["u4"], "i6" in listed["u4"]) == (True, False, True)


def test_a_request_without_a_user_gets_the_largest_variant(shop, apply):
    apply(SPLIT.format(0.9, 0.1))
    answer = shop.ask({"placement": "home"})
    assert (answer.variant, len(answer.items)) == ("personal", 3)
