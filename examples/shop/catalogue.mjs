import { send } from "./hybridcf.mjs";

const products = [
  ["dome", "Dome tent", "Camping", "Fjell", 180],
  ["tunnel", "Tunnel tent", "Camping", "Fjell", 260],
  ["trekking", "Trekking tent", "Camping", "Varde", 340],
  ["groundsheet", "Groundsheet", "Camping", "Fjell", 25],
  ["pegs", "Steel pegs", "Camping", "Varde", 9],
  ["stove", "Gas stove", "Camping", "Glo", 70],
  ["gas", "Gas canister", "Camping", "Glo", 6],
  ["espresso", "Espresso machine", "Coffee", "Crema", 320],
  ["beans", "Coffee beans", "Coffee", "Crema", 14],
  ["grinder", "Coffee grinder", "Coffee", "Crema", 95],
  ["jug", "Milk jug", "Coffee", "Glo", 18],
  ["tamper", "Tamper", "Coffee", "Crema", 22],
  ["bike", "Road bike", "Cycling", "Sprint", 900],
  ["helmet", "Helmet", "Cycling", "Sprint", 60],
  ["lock", "Bike lock", "Cycling", "Varde", 35],
];
const items = products.map(([item_id, title, category, brand, price]) => {
  return { item_id, title, attributes: { category, brand, price } };
});
await send({ items });
console.log(`Sent ${items.length} products.`);
