// The page for one user: their profile and timeline, beside their explained list.

import { ask, fetched } from "./api.js";
import {
  amount, badge, bar, byId, counted, empty, facts, fillFrom, fixed, html, moment, rough, show, signed, theirs,
} from "./elements.js";
import { itemLink, link, submitsTo } from "./pages.js";

const N_REASONS = 3;
const N_SIGNALS = 3;
const form = byId("lookup");
let chosenModel;

export function offerModels(byName) {
  const names = Object.keys(byName);
  show(form.elements.model, names, () => names.map((name) => html("option", name === chosenModel ? { selected: "" } : {}, name)));
}

// Spaces around a pasted id are dropped, unless somebody's id really has them.
export async function findUser(typed) {
  const { user_data } = await ask({ kind: "user_data", user_id: typed, n: 1 });
  const trimmed = typed.trim();
  return user_data || !trimmed || trimmed === typed ? [typed, user_data] : findUser(trimmed);
}

export function showUser({ user, model }) {
  form.elements.user.value = user ?? "";
  chosenModel = model;
  if (model) form.elements.model.value = model;
  fillFrom(byId("answer"), async () => {
    if (!user) return empty("Give a user's id, or follow one from ", link("items", {}, "an item's page"), ".");
    const [user_id, data] = await findUser(user);
    const [{ profile }, latest, list] = await Promise.all([
      ask({ kind: "profile", user_id }),
      fetched("api/timeline", { user_id }),
      ask({ user_id, model, explain: true }),
    ]);
    return [html("aside", {}, html("h3", {}, theirs(user_id)), about(data, profile), timeline(latest)), items(list)];
  });
}

function about(data, profile) {
  const note = (...text) => html("p", { class: "muted" }, text);
  if (!data) return note("Nobody has this id. The list is a newcomer's.");
  if (data.merged_into != null) return note("This visitor was merged into ", link("users", { user: data.merged_into }, theirs(data.merged_into)), ".");
  const counts = [
    data.n_interactions && counted(data.n_interactions, "interaction"),
    profile?.n_ratings && `${counted(profile.n_ratings, "rating")}, ${rough(profile.mean_rating)} on average`,
  ];
  return [
    note(counts.filter(Boolean).join("; ") || "No interactions or ratings yet"),
    facts("Attributes", data.attributes),
    facts("Prefers", profile?.preferred ?? {}),
  ];
}

function timeline(events) {
  const rows = events.map((each) => [
    html("dt", {}, theirs(each.event), each.value != null && ` ${amount(each.value)}`),
    html("dd", {}, itemLink(each), html("small", {}, moment(each.timestamp))),
  ]);
  return rows.length > 0 && [html("h4", {}, "Timeline, newest first"), html("dl", {}, rows)];
}

function items(list) {
  if (!list.items.length) return empty("There is nothing to recommend: no available item is new to this user.");
  const parts = list.items.flatMap((item) => Object.values(item.because?.signals ?? {}));
  const largest = Math.max(...parts.map(Math.abs), Number.MIN_VALUE);
  const source = badge(list.source.replace("_", " "), list.source === "personal" ? "good" : "plain");
  return html(
    "div",
    {},
    html("p", { class: "muted" }, source, ` ${list.model}, weights version ${list.weights_version}`),
    html("ol", { class: "explained" }, list.items.map((item) => html(
      "li",
      {},
      html(
        "div",
        {},
        html("strong", { class: "title" }, itemLink(item)),
        " ",
        html("span", { class: "muted" }, item.title && ["id ", theirs(item.item_id), " · "], `score ${fixed(item.score)}`),
        reasons(item.because?.items ?? []),
      ),
      signals(item.because?.signals ?? {}, largest, list.descriptions ?? {}),
    ))),
  );
}

function reasons(influences) {
  const line = (label, some) => some.length > 0 && html("p", { class: "because" }, label, some.map((each, k) => [
    k > 0 && ", ",
    html("em", {}, theirs(each.title || each.item_id)),
    each.event ? [" (", theirs(each.event), ")"] : ` (rated\u00a0${rough(each.rating)})`,
  ]));
  return [
    line("Because of ", influences.filter((each) => each.share > 0).slice(0, N_REASONS)),
    line("Despite ", influences.filter((each) => each.share < 0).slice(0, 1)),
  ];
}

// The signals that count most for an item, and the one that counts most against it.
function signals(parts, largest, descriptions) {
  const sorted = Object.entries(parts).sort((a, b) => b[1] - a[1]);
  const strongest = sorted.filter(([, part], k) => (part > 0 ? k < N_SIGNALS : k === sorted.length - 1));
  return html("div", { class: "signals" }, strongest.map(([name, part]) => [
    html("span", { class: "muted", title: name }, descriptions[name] ?? name),
    bar(part, largest),
    html("span", { class: "amount" }, signed(part)),
  ]));
}

submitsTo(form, "users");
form.elements.model.addEventListener("change", () => form.elements.user.value && form.requestSubmit());
