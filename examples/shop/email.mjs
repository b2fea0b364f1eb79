import { ask, send } from "./hybridcf.mjs";

// Tonight's feed: a price has changed, and two products have sold out.
const { after } = await send({
  items: [
    { item_id: "grinder", update: { price: 79 } },
    { item_id: "gas", available: false },
    { item_id: "pegs", available: false },
  ],
});

const subscribers = ["ada", "bo", "cleo", "dev"];
const options = { n: 1, filter: { price: { max: 80 } }, fill: false, after };
const answers = await ask(subscribers.map((user_id) => ({ user_id, ...options })));

const shown = [];
for (const [k, user_id] of subscribers.entries()) {
  const { items, source, error } = answers[k];
  if (error || source !== "personal" || items.length === 0) continue;
  console.log(`To ${user_id}: ${items.map((item) => item.title).join(", ")}`);
  shown.push(...items.map(({ item_id }) => ({ user_id, item_id, event: "impression" })));
}
await send({ interactions: shown });
