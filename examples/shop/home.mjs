import { ask, show } from "./hybridcf.mjs";

const [forYou, again, popular] = await ask([
  { user_id: "ada", n: 3 },
  { user_id: "ada", seen: "only", goal: "purchase", n: 1 },
  { kind: "trending", n: 3, at_most: { category: 1 } },
]);
show("New for you", forYou);
show("Buy it again", again);
show("Popular now", popular);
