import re
import time

from hybridcf.generated import generate_shop
from worker.cli.demo.shopping import ShopTour
from worker.local import LocalWorker


def test_the_tour_shows_each_of_a_shops_lists(new_settings, tmp_path, capsys):
    settings = new_settings(tune_budget_s=1)
    shop = generate_shop(300, until=time.time())
    with LocalWorker(tmp_path, settings):
        user_id = ShopTour(settings, shop, generated=True).run(before_tuning=lambda: None)
    _, _, home, cart, again, view, _ = re.split(r"^\d\. ", capsys.readouterr().out, flags=re.M)
    home_items, cart_items, again_items = (re.findall(r"^\d +(p\d+) ", text, re.M) for text in (home, cart, again))
    own = shop.take(shop.user_ids == user_id)
    assert len(set(home_items) - set(own.item_ids)) == 8
    assert set() < set(again_items) <= set(own.item_ids[own.is_like("purchase")])
    in_cart = next(item for item in shop.items.values() if cart.splitlines()[0].endswith(item.title))
    assert shop.items[cart_items[0]].attributes["category"] == in_cart.attributes["category"]
    assert " new " in view
