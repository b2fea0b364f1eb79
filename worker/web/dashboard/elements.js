// Everything on the page is built here, from nodes and never from markup, so ids and titles stay text.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

// Isolated, so that right-to-left text cannot reorder what stands around it.
export const theirs = (text) => html("bdi", {}, Array.isArray(text) ? text.join(", ") : String(text));

export const empty = (...text) => html("p", { class: "empty" }, text);

export const badge = (text, tone) => html("span", { class: `badge ${tone}` }, text);

export const code = (text) => html("code", {}, text);

export function table(headings, rows) {
  const head = html("tr", {}, headings.map((heading) => html("th", { scope: "col" }, heading)));
  // On a narrow screen each row is stacked, and its cells show their own headings.
  const body = rows.map((cells) =>
    html("tr", {}, cells.map((cell, k) => html("td", { "data-heading": headings[k] }, cell))));
  return html("table", {}, html("thead", {}, head), html("tbody", {}, body));
}

export function facts(title, values) {
  const rows = Object.entries(values).map(([name, value]) => [
    html("dt", {}, theirs(name)),
    html("dd", {}, theirs(value)),
  ]);
  return rows.length > 0 && [html("h4", {}, title), html("dl", {}, rows)];
}

// A bar whose length is `value` as a share of `largest`, in one colour for a gain and another for a loss.
export function bar(value, largest) {
  const filled = html("i", { class: value < 0 ? "against" : "for" });
  filled.style.width = `${(100 * Math.abs(value)) / largest}%`;
  return html("span", { class: "bar" }, filled);
}

const shown = new WeakMap();

// Redraws only when `data` has changed, so that a selection, the focus and the scroll position survive polling.
export function show(node, data, build) {
  const key = JSON.stringify(data);
  if (shown.get(node) === key) return;
  shown.set(node, key);
  node.replaceChildren();
  fill(node, {}, [build()]);
}

const latestLoads = new WeakMap();

// Fills `node` with what `load` gives, or with its error. A slow answer never replaces that to a later question.
export async function fillFrom(node, load) {
  latestLoads.set(node, load);
  node.setAttribute("aria-busy", true);
  const content = await load().catch((error) => empty(error.message));
  if (latestLoads.get(node) !== load) return;
  node.replaceChildren();
  fill(node, {}, [content]).removeAttribute("aria-busy");
}

function formatter(options) {
  const format = new Intl.NumberFormat("en", options).format;
  return (value) => (Number.isFinite(value) ? format(value).replace("-", "−") : "–");
}

export const whole = formatter({ maximumFractionDigits: 0 });
export const amount = formatter({ maximumFractionDigits: 2 });
export const money = formatter({ minimumFractionDigits: 2, maximumFractionDigits: 2, signDisplay: "negative" });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const rough = formatter({ maximumSignificantDigits: 3 });
export const precise = formatter({ maximumSignificantDigits: 5 });
export const fixed = formatter({ minimumFractionDigits: 3, maximumFractionDigits: 3, signDisplay: "negative" });
export const signed = formatter({ minimumFractionDigits: 2, maximumFractionDigits: 2, signDisplay: "exceptZero" });
export const change = formatter({ minimumFractionDigits: 3, maximumFractionDigits: 3, signDisplay: "exceptZero" });
export const percent = formatter({ style: "percent", maximumFractionDigits: 1 });
export const points = formatter({ minimumFractionDigits: 1, maximumFractionDigits: 1, signDisplay: "exceptZero" });
export const counted = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;

export const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString("en-GB");

export function moment(seconds) {
  const date = new Date(1000 * seconds);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  const day = date.toLocaleDateString("en-GB", { day: "numeric", month: "short", year });
  return html("time", { datetime: date.toISOString() }, `${day}, ${clock(seconds)}`);
}
