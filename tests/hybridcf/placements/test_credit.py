"""Which list an event is credited to, and who counts as a user of an experiment."""

import itertools
import random

import pytest

from hybridcf import Recommender
from hybridcf.changes import ShownLists
from hybridcf.persistence.records import DamagedRecordError, Records
from hybridcf.placements import experiments, exposures
from hybridcf.placements.tracking import token_of

T, DAY = 1_700_000_000, 86_400
FILE = "[mail]\n[home.variants.control]\nshare = 0.5\n[home.variants.new]\nshare = 0.5\nn = 2\n"


@pytest.fixture
def file(tmp_path):
    (tmp_path / "p.toml").write_text(FILE)
    return tmp_path / "p.toml"


@pytest.fixture
def shop(file):
    engine = Recommender(erasure_key=bytes(16), events={"rented": "purchase"})
    engine.register_item("tent", {}, timestamp=T)
    engine.apply_placements(file)
    return engine


def show(shop, user, placement="mail", time=T):
    return shop.recommend(user, placement=placement, timestamp=time).tracking


def mail(shop):
    return shop.report()["mail"]["default"]


def user_of(shop, variant, but=""):
    users = (f"u{k}" for k in itertools.count() if f"u{k}" != but)
    return next(user for user in users if shop.state.experiments.live["home"].variant_for(user) == variant)


def test_what_follows_a_tracked_click_is_credited_for_a_week(shop):
    tracking = show(shop, "ann")
    show(shop, "bob")
    shop.track("ann", "tent", "purchase", T + 1, value=1)
    shop.track("ann", "tent", "click", T + 2, tracking=tracking)
    shop.track("ann", "tent", "click", T + 3)
    shop.track("ann", "tent", "cart", T + 4, value=80)
    shop.track("ann", "tent", "purchase", T + 6 * DAY, value=80)
    shop.track("ann", "tent", "rented", T + 6 * DAY + 1, value=10)
    shop.track("ann", "tent", "purchase", T + 8 * DAY, value=200)
    shop.track("ann", "pegs", "purchase", T + 5, value=4)
    shop.track("bob", "tent", "purchase", T + 5, value=5)
    shop.track("bob", "tent", "purchase", T - 5, value=1000)
    figures = mail(shop)
    assert figures.events == {"click": 1, "cart": 1, "purchase": 1, "rented": 1}
    assert (figures.users, figures.lists, figures.value, figures.values) == (2, 2, 90, {"cart": 80})
    assert {name: rate.value for name, rate in figures.rates.items()} == {
        "click_rate": 0.5,
        "clicks_per_user": 0.5,
        "purchase_rate": 0.5,
        "value_per_user": 45,
        "total_value_per_user": 150,
    }


def test_a_purchase_goes_to_one_list_its_own_or_the_latest(shop):
    user = user_of(shop, "new")
    in_mail, at_home = show(shop, user), show(shop, user, "home")
    for item, own in (("tent", None), ("pegs", in_mail)):
        shop.track(user, item, "click", T + 1, tracking=in_mail)
        shop.track(user, item, "click", T + 2, tracking=at_home)
        shop.track(user, item, "impression", T + 2, tracking=in_mail)
        shop.track(user, item, "purchase", T + 2, value={"tent": 80, "pegs": 4}[item], tracking=own)
    assert (mail(shop).value, shop.report()["home"]["new"].value) == (4, 80)
    assert mail(shop).events == {"click": 2, "purchase": 1}


@pytest.mark.parametrize(
    ("refunds", "value", "buyers"),
    [([None], 0, 0), ([30], 50, 1), ([-30, 50], 0, 0), ([500], 0, 0), ([None, None], 0, 0)],
)
def test_a_refund_comes_off_its_purchase_however_late(shop, refunds, value, buyers):
    shop.track("ann", "tent", "click", T + 1, tracking=show(shop, "ann"))
    shop.track("ann", "tent", "purchase", T + 2, value=80)
    for k, amount in enumerate(refunds):
        shop.track("ann", "tent", "refund", T + 30 * DAY + k, value=amount, tracking=show(shop, "ann", "home"))
    figures = mail(shop)
    assert (figures.value, figures.rates["purchase_rate"].value, figures.events["purchase"]) == (value, buyers, 1)
    assert figures.values == {"refund": 80 - value}
    assert [each.events for each in shop.report()["home"].values()] == [{}, {}]


def test_neither_the_order_of_arrival_nor_replays_matter(shop, tmp_path):
    tracking = show(shop, "cookie")
    shop.save(tmp_path / "start")
    steps = [
        lambda engine: engine.track("cookie", "tent", "click", T + 1, tracking=tracking),
        lambda engine: engine.merge_user("ann", "cookie", T + 2),
        lambda engine: engine.track("ann", "tent", "purchase", T + 3, value=80, event_id="order-1"),
        lambda engine: engine.track("ann", "tent", "purchase", T + 4, value=80, event_id="order-1"),
        lambda engine: engine.track("ann", "tent", "refund", T + 5, value=30),
    ]
    for seed in range(12):
        engine = Recommender.load(tmp_path / "start")
        for step in random.Random(seed).sample(steps * 2, 2 * len(steps)):
            step(engine)
        figures = mail(engine)
        assert (figures.users, figures.events) == (1, {"click": 1, "purchase": 1, "refund": 1})
        assert figures.value == figures.rates["value_per_user"].value == 50


def test_a_forged_tracking_earns_nothing_and_a_copied_one_moves_no_rate(shop):
    tracking = show(shop, "ann")
    shop.track("ann", "tent", "click", T + 1, tracking=tracking)
    for k, forged in enumerate(["mail", "", "t000000000001", tracking + "0", "=1+1\n"]):
        shop.track("ann", "tent", "click", T + 2 + k, tracking=forged)
    shop.track("ann", "tent", "purchase", T + 9, value=80)
    shop.track("stranger", "tent", "purchase", T + 9, value=1000, tracking=tracking)
    figures = mail(shop)
    assert (figures.users, figures.events, figures.value) == (1, {"click": 1, "purchase": 2}, 1080)
    assert figures.rates["value_per_user"].value == 80
    assert shop.user_data("ann").n_interactions == 7


def test_a_user_with_two_ids_counts_once_for_the_variant_shown_first(shop):
    visitor, user = user_of(shop, "control"), user_of(shop, "new")
    show(shop, visitor, "home", T)
    shop.merge_user(user, visitor, T + 1)
    shop.track(user, "tent", "click", T + 3, tracking=show(shop, visitor, "home", T + 2))
    control, new = shop.report()["home"].values()
    assert (control.users, control.switched, control.rates["click_rate"].value) == (1, 1, 1)
    assert (new.users, new.lists, new.events) == (0, 1, {"click": 1})
    assert {shown.variant for shown in shop.user_data(user).variants} == {"control", "new"}


def test_erasure_takes_a_user_out_with_their_visitors_and_late_lists(shop):
    tracking = show(shop, "cookie")
    for user in ("ann", "silent", "bob"):
        show(shop, user)
    shop.track("cookie", "tent", "purchase", T + 1, value=80, tracking=tracking)
    shop.merge_user("ann", "cookie", T + 2)
    assert [(each.item_id, each.tracking) for each in shop.user_data("ann").tracked] == [("tent", tracking)]
    assert [each.placement for each in shop.user_data("silent").variants] == ["mail"]
    shop.erase_user("ann", T + 3)
    shop.erase_user("silent", T + 3)
    shop.apply(ShownLists({}, [(token_of(tracking), user, T + 2) for user in ("ann", "cookie", "silent")]))
    figures = mail(shop)
    assert (figures.users, figures.lists, figures.events, figures.value) == (1, 4, {}, 0)
    assert (shop.state.tracked.size, list(shop.state.users.index)) == (0, [])


def test_an_erased_item_takes_its_credit_along(shop):
    shop.track("ann", "tent", "click", T + 1, tracking=show(shop, "ann"))
    shop.erase_item("tent", T + 2)
    assert (mail(shop).events, shop.state.tracked.size) == ({}, 0)


def test_requests_add_no_user_and_fill_an_experiment_only_so_far(shop, monkeypatch):
    monkeypatch.setattr(exposures, "MAX_EXPOSED_IDS", 5)
    for k in range(9):
        show(shop, f"robot{k}")
    shop.trending(placement="mail")
    assert (mail(shop).users, mail(shop).lists, len(shop.state.users)) == (5, 10, 0)


def test_the_changed_records_restore_the_report_and_ended_experiments_leave_them(shop, file, monkeypatch):
    records, tables = Records(shop), {}

    def compact_and_load():
        for table, field in records.take_changed():
            tables.setdefault(table, {})[field] = records.dump(table, field)
        engine = Recommender(erasure_key=bytes(16))
        Records(engine).load({name: {k: v for k, v in held.items() if v} for name, held in tables.items()})
        return engine

    file.write_text(FILE.replace("n = 2", "n = 3"))
    shop.apply_placements(file)
    for k in range(30):
        shop.track(f"u{k}", "tent", "purchase", T + k, value=k, tracking=show(shop, f"u{k}", "home"))
        if k % 10 == 9:
            shop.erase_user(f"u{k - 5}")
            assert compact_and_load().experiment_figures() == shop.experiment_figures()
    assert sum(each.users for each in shop.report()["home"].values()) == 27

    bucket = next(field for field, value in tables["experiments"].items() if value and b":" in field)
    with pytest.raises(DamagedRecordError, match="cut short"):
        Records(Recommender()).load({"experiments": {b"setup": tables["experiments"][b"setup"], bucket: b"short"}})

    file.write_text("# No placements")
    shop.apply_placements(file)
    monkeypatch.setattr(experiments, "ENDED_KEPT_DAYS", 0)
    shop.apply_placements(file)
    assert compact_and_load().experiment_figures() == []
    assert not any(tables["experiments"].values())


def test_one_refund_may_cover_several_purchases(shop):
    shop.track("ann", "tent", "click", T + 1, tracking=show(shop, "ann"))
    for k in range(2):
        shop.track("ann", "tent", "purchase", T + 2 + k, value=10)
    shop.track("ann", "tent", "refund", T + DAY, value=20)
    figures = mail(shop)
    assert (figures.value, figures.values, figures.rates["purchase_rate"].value) == (0, {"refund": 20}, 0)


def test_a_refund_takes_back_only_one_purchase_that_had_no_value(shop):
    shop.track("ann", "tent", "click", T + 1, tracking=show(shop, "ann"))
    for k in range(2):
        shop.track("ann", "tent", "purchase", T + 2 + k)
    shop.track("ann", "tent", "refund", T + DAY, value=5)
    assert mail(shop).rates["purchase_rate"].value == 1
