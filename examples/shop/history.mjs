import { ask, send } from "./hybridcf.mjs";

const DAY = 86_400_000;
const interactions = [];

function visit(user_id, daysAgo, { view = [], purchase = [] }) {
  let timestamp = Date.now() - daysAgo * DAY;
  for (const [event, itemIds] of Object.entries({ view, purchase })) {
    for (const item_id of itemIds) interactions.push({ user_id, item_id, event, timestamp: (timestamp += 60_000) });
  }
}

// So many shoppers made these visits, three weeks apart.
const habits = [
  [25, { view: ["tunnel", "dome"], purchase: ["dome", "groundsheet", "pegs"] }, { purchase: ["stove", "gas"] }],
  [20, { view: ["dome"], purchase: ["dome", "groundsheet"] }, { purchase: ["pegs"] }],
  [20, { view: ["trekking", "tunnel", "dome"] }],
  [20, { purchase: ["espresso", "beans"] }, { purchase: ["beans"] }, { purchase: ["beans", "grinder"] }],
  [8, { purchase: ["espresso", "beans"] }, { purchase: ["beans", "grinder", "tamper"] }],
  [4, { purchase: ["espresso", "beans"] }, { purchase: ["grinder", "tamper", "jug"] }],
  [10, { purchase: ["beans"] }, { purchase: ["beans"] }],
  [15, { view: ["bike"], purchase: ["bike", "helmet", "lock"] }],
  [10, { view: ["bike"] }],
];
for (const [habit, [count, ...visits]] of habits.entries()) {
  for (let k = 0; k < count; k++) {
    const firstDaysAgo = 1 + (k % 10) + 21 * (visits.length - 1);
    visits.forEach((steps, nth) => visit(`shopper-${habit}-${k}`, firstDaysAgo - 21 * nth, steps));
  }
}
visit("ada", 42, { purchase: ["espresso", "beans"] });
visit("ada", 21, { purchase: ["beans"] });
visit("bo", 5, { view: ["bike"], purchase: ["bike", "lock"] });

const { after } = await send({ interactions });
// Which items are alike is worked out in the background. After a large import, that takes a moment.
while ((await ask({ kind: "status", after })).status.stale_rows > 0) await new Promise((go) => setTimeout(go, 100));
console.log(`Sent ${interactions.length} views and purchases.`);
