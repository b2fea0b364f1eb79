// What each placement's variants have earned, with their intervals and the verdict.

import {
  badge, byId, empty, html, moment, money, percent, points, show, signed, table, theirs, whole,
} from "./elements.js";
import { link } from "./pages.js";
import { noPlacements } from "./placements.js";

const TONES = { better: "good", worse: "bad" };
const METHOD = "The lines are 95% intervals by user. They allow for looking every day, and for stopping when you like.";

export function showExperiments(report) {
  const { placements, figures, time } = report;
  const notice = (text) => html("section", { class: "card" }, html("h2", {}, "Experiments"), text);
  show(byId("experiments"), report, () => {
    if (!placements.length) return notice(noPlacements());
    if (!figures) return notice(empty("The figures cannot be read from Redis now."));
    if (!figures.length) return notice(empty("The first figures are being worked out."));
    return [
      figures.map(([name, variants]) => experiment(name, variants, report)),
      html("p", { class: "muted" }, `${METHOD} The figures are from `, moment(time), "."),
    ];
  });
}

// `variants` is a list of [name, figures].
function experiment(placement, inFileOrder, { rates, verdicts }) {
  const variants = inFileOrder.toSorted(([, a], [, b]) => (b.verdict === "baseline") - (a.verdict === "baseline"));
  const events = [...new Set(variants.flatMap(([, own]) => Object.keys(own.events)))];
  const [, first] = variants[0];
  const isCompared = variants.length > 1;
  const rows = variants.map(([name, own]) => [
    html("strong", {}, theirs(name)),
    percent(own.share),
    whole(own.users),
    whole(own.lists),
    ...events.map((event) => whole(own.events[event] ?? 0)),
    money(own.value),
    isCompared && badge(verdicts[own.verdict], TONES[own.verdict] ?? "plain"),
  ]);
  const named = events.map((event) => `Events: ${event}`);
  const headings = ["Variant", "Share", "Users", "Lists", ...named, "Value", isCompared ? "Verdict" : ""];
  return html(
    "section",
    { class: "card experiment" },
    html("div", { class: "heading" },
      html("h2", {}, theirs(placement), html("small", {}, "since ", moment(first.started))),
      link("placements", { placement }, "Try it")),
    html("div", { class: "scroll" }, table(headings, rows)),
    html("div", { class: "rates" }, Object.entries(rates).map(([rate, kind]) =>
      comparison(kind, variants.map(([name, own]) => [name, own.rates[rate]]), verdicts))),
  );
}

// One rate of every variant, on one scale from 0.
function comparison({ words, is_share }, estimates, verdicts) {
  const spelt = is_share ? percent : money;
  const largest = Math.max(...estimates.map(([, each]) => each.high ?? each.value ?? 0)) || 1;
  const difference = ({ value, low, high }) => {
    const gap = (number) => (is_share ? points(100 * number) : signed(number));
    return `${gap(value)}${is_share ? " points" : ""} (${gap(low)} to ${gap(high)})`;
  };
  return html("div", {}, html("h4", {}, words), estimates.map(([name, each]) => html(
    "div",
    { class: `estimate ${TONES[each.verdict] ?? ""}` },
    theirs(name),
    html("strong", { class: "amount" }, spelt(each.value)),
    interval(each, largest, each.low == null ? "Too few users for an interval" : `${spelt(each.low)} to ${spelt(each.high)}`),
    each.difference && html("small", {},
      each.difference.low != null && `${difference(each.difference)}: `, verdicts[each.verdict]),
  )));
}

function interval({ value, low, high }, largest, label) {
  const mark = (tag, from, to) => {
    const node = html(tag);
    node.style.left = `${(100 * Math.max(from, 0)) / largest}%`;
    node.style.right = `${100 - (100 * Math.max(to, 0)) / largest}%`;
    return node;
  };
  return html("span", { class: "interval", role: "img", title: label, "aria-label": label },
    html("span", {}, low != null && mark("i", low, high), value != null && mark("b", value, value)));
}
