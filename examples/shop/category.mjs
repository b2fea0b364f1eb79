import { ask, show } from "./hybridcf.mjs";

const camping = ["gas", "stove", "pegs", "groundsheet", "trekking", "tunnel", "dome"];
const page = { kind: "rerank", user_id: "cookie-7", item_ids: camping, n: 3 };
show("For them", await ask(page));
show("With a paid place", await ask({ ...page, pin: { stove: 2 } }));

const boost = [{ filter: { brand: { any: ["Varde"] } }, by: 10 }];
show("For a newcomer, in Varde's week", await ask({ ...page, user_id: "cookie-8", n: 2, boost }));
