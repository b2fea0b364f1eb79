import { ask, send, show } from "./hybridcf.mjs";

const user_id = "cookie-7";
const { after } = await send({ interactions: [{ user_id, item_id: "dome", event: "view" }] });
const [alternatives, extras] = await ask([
  { kind: "similar_items", item_id: "dome", n: 2 },
  { kind: "together", item_ids: ["dome"], n: 2 },
]);
show("Compare with", alternatives);
show("Often bought with it", extras);
show("Their home page now", await ask({ user_id, n: 2, after }));
