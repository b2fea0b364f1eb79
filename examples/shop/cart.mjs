import { ask, send, show } from "./hybridcf.mjs";

const cart = ["dome", "groundsheet"];
await send({ interactions: cart.map((item_id) => ({ user_id: "cookie-7", item_id, event: "cart" })) });
show("Don't forget", await ask({ kind: "together", item_ids: cart, filter: { price: { max: 30 } }, fill: false }));

// They log in and pay.
const prices = { dome: 180, groundsheet: 25 };
const { after } = await send({
  users: [{ user_id: "cleo", merge: "cookie-7" }],
  interactions: cart.map((item_id) => {
    return { user_id: "cleo", item_id, event: "purchase", value: prices[item_id], event_id: "order-1001" };
  }),
});
const { user_data } = await ask({ kind: "user_data", user_id: "cleo", after });
console.log(`Cleo's history: ${user_data.interactions.map((each) => `${each.event} ${each.item_id}`).join(", ")}`);
