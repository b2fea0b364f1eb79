// The catalogue: a search, one item with its two lists, and what is trending.

import { ask, call, fetched } from "./api.js";
import { badge, byId, counted, empty, facts, fillFrom, html, moment, rough, show, theirs, whole } from "./elements.js";
import { itemLink, itemList, link, submitsTo } from "./pages.js";

const form = byId("search");

export async function showTrending() {
  const { found } = await call("requests", { kind: "trending" });
  if (!found?.items) return;
  const items = found.items.map(({ item_id, title }) => ({ item_id, title }));
  show(byId("trending"), items, () => itemList(items, "Nothing yet."));
}

export function showItems({ text = "", item }) {
  form.elements.text.value = text;
  const searching = fetched("api/search", { text });
  fillFrom(byId("found"), async () => results(await searching, text, item));
  fillFrom(byId("item"), async () => {
    const chosen = item ?? (await searching).items[0]?.item_id;
    return chosen === undefined ? empty("Choose an item.") : details(chosen, { text });
  }).then(() => item && byId("item").firstElementChild?.scrollIntoView({ block: "nearest" }));
}

function results({ items, n_found }, text, chosen = items[0]?.item_id) {
  if (!n_found) return empty(text ? ["No title or id has all of ", theirs(text), "."] : "There are no items yet.");
  const scope = n_found > items.length ? `The ${items.length} most active of ` : "";
  return [
    html("p", { class: "muted" }, scope, counted(n_found, "item")),
    html("ul", {}, items.map((item) => html(
      "li",
      { "aria-current": item.item_id === chosen },
      itemLink(item, { text }),
      html("small", { class: "amount" }, counted(item.n_events, "event")),
    ))),
  ];
}

async function details(item_id, search) {
  const [{ item }, similar, together, users] = await Promise.all([
    ask({ kind: "item", item_id }),
    ask({ kind: "similar_items", item_id, fill: false }),
    ask({ kind: "together", item_ids: [item_id], fill: false }),
    fetched("api/latest-users", { item_ids: [item_id] }),
  ]);
  if (!item) return empty("There is no item ", theirs(item_id), ".");
  const ratings = item.n_ratings ? { ratings: `${whole(item.n_ratings)}, ${rough(item.mean_rating)} on average` } : {};
  const events = Object.fromEntries(Object.entries(item.events).map(([name, count]) => [name, whole(count)]));
  const list = (id, title, note, { items }) => html("div", { id },
    html("h3", {}, title, html("small", {}, note)), itemList(items, "Nothing speaks for any item yet.", search));
  return [
    html("div", { class: "heading" },
      html("h2", {}, theirs(item.title || item_id), html("small", {}, "id ", theirs(item_id))), availability(item)),
    html("div", { class: "thirds" },
      html("aside", {},
        facts("Attributes", item.attributes),
        facts("Activity", { users: whole(item.n_users), ...events, ...ratings }),
        users.length > 0 && html("h4", {}, "Latest users"),
        html("p", {}, users.map((user, k) => [k > 0 && ", ", link("users", { user }, theirs(user))]))),
      list("similar", "Similar", "what people take in its place", similar),
      list("together", "Together", "what goes into the same basket or visit", together)),
  ];
}

function availability({ available, available_until, registered }) {
  if (!available) return badge("Unavailable", "bad");
  if (available_until != null && 1000 * available_until < Date.now()) {
    return badge(["Ended on ", moment(available_until)], "bad");
  }
  if (!registered) return badge("Not in the catalogue", "plain");
  return badge(available_until == null ? "Available" : ["Available until ", moment(available_until)], "good");
}

submitsTo(form, "items");
