// Trying a placement: every variant's list for one user, side by side.

import { ask, fetched } from "./api.js";
import { badge, byId, code, empty, fillFrom, html, percent, show, theirs } from "./elements.js";
import { findUser } from "./lookup.js";
import { itemList, submitsTo } from "./pages.js";

const form = byId("trial");

export const noPlacements = () => empty(
  "There are no placements yet. A placement names the options of one list, such as the home page's, and its variants ",
  "split users for an experiment. Write them in a file, and run ", code("hybridcf placements apply FILE"), ".");

export function offerPlacements(names) {
  const select = form.elements.placement;
  const chosen = select.value;
  show(select, names, () => names.map((name) => html("option", { value: name }, name)));
  if (names.includes(chosen)) select.value = chosen;
}

export function showTrial({ placement, user = "", items = "" }) {
  form.elements.user.value = user;
  form.elements.items.value = items;
  fillFrom(byId("variants"), async () => {
    const { placements } = await fetched("api/report", {});
    offerPlacements(placements);
    if (!placements.length) return noPlacements();
    placement ??= placements[0];
    form.elements.placement.value = placement;
    const [user_id] = user ? await findUser(user) : [null];
    const { chosen, variants } = await fetched("api/trial", { placement, user_id, item_ids: await itemIds(items) });
    const whose = user ? "This user's variant" : "Without a user's id";
    return variants.map((variant) => column(variant, variant.name === chosen && badge(whose, "good")));
  });
}

const MAX_ID_BYTES = 256;

// Commas separate ids, unless an item's id really has them.
async function itemIds(typed) {
  const couldBeOne = typed && new TextEncoder().encode(typed).length <= MAX_ID_BYTES;
  if (couldBeOne && (await ask({ kind: "item", item_id: typed })).item) return [typed];
  return typed.split(",").map((id) => id.trim()).filter(Boolean);
}

function column({ name, share, options, answer }, mark) {
  const settings = Object.entries(options).map(([option, value]) => [code(`${option} = ${JSON.stringify(value)}`), " "]);
  return html(
    "div",
    { class: "variant" },
    html("h3", {}, theirs(name), " ", mark, html("small", {}, `${percent(share)} of users`)),
    html("p", { class: "options" }, settings),
    answer.error ? empty("No list: ", answer.error.message, ".") : itemList(answer.items, "The list is empty."),
  );
}

submitsTo(form, "placements");
form.elements.placement.addEventListener("change", () => form.requestSubmit());
