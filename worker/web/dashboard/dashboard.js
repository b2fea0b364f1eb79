// Polls the worker, and shows its health and the first page's totals.

import { call } from "./api.js";
import { badge, byId, clock, code, counted, html, show, whole } from "./elements.js";
import { showExperiments } from "./experiments.js";
import { showItems, showTrending } from "./items.js";
import { offerModels, showUser } from "./lookup.js";
import { record, showOperations } from "./operations.js";
import { currentPage, followAddress } from "./pages.js";
import { offerPlacements, showTrial } from "./placements.js";

const POLL_MS = 1000;
const POLLS_PER_REFRESH = 5;

let latest;
let nPolls = 0;

function showHealth(states, trouble) {
  show(byId("health"), states, () => states.map(([text, tone]) => html("li", {}, badge(text, tone))));
  show(byId("trouble"), trouble, () => trouble);
  byId("trouble").hidden = !trouble;
}

function showConnections({ ready, kafka_up, redis_up, workers }) {
  const state = (isUp, up, down) => (isUp ? [up, "good"] : [down, "bad"]);
  const trouble = [
    !kafka_up && "Kafka is away: no events or requests arrive from it.",
    !redis_up && "Redis is away: answers come from memory, and new events wait in Kafka.",
  ];
  showHealth(
    [
      state(ready, "Ready", "Not ready"),
      state(kafka_up, "Kafka", "Kafka is away"),
      state(redis_up, "Redis", "Redis is away"),
      redis_up && [counted(workers, "worker"), "plain"],
    ].filter(Boolean),
    trouble.filter(Boolean).join(" "),
  );
}

function showWelcome({ namespace, status }) {
  const [low, high] = status.rating_range;
  byId("welcome").hidden = status.n_ratings + status.n_interactions > 0;
  show(byId("welcome"), [namespace, low, high], () => [
    html("h2", {}, "No events yet", html("small", {}, "Send views, carts and purchases, or ratings, or both.")),
    html("h4", {}, "From a file"),
    html("p", {}, "Give it the columns user_id, item_id and event (or rating), and run ",
      code(`hybridcf import events.csv --namespace ${namespace}`)),
    html("h4", {}, "Over HTTP"),
    html("p", {}, "Post ", code(`{"interactions": [{"user_id": "ann", "item_id": "book-1", "event": "view"}]}`),
      " to ", code("/events"), " on this address."),
    html("h4", {}, "From any Kafka producer"),
    html("p", {}, "With the user's id as the key, publish ", code(`{"user_id": "ann", "item_id": "book-1", "event": "view"}`),
      " to the topic ", code(`${namespace}.interactions`), "."),
    html("p", {}, `A rating, from ${low} to ${high}, is `, code(`{"user_id": "ann", "item_id": "book-1", "rating": ${high}}`),
      " on the topic ", code(`${namespace}.ratings`), "."),
  ]);
}

function showTotals({ status, n_dead_letters }) {
  const totals = [
    ["Users", status.n_users],
    ["Items", status.n_items],
    // A site that sends only one of the two sees only that one.
    (status.n_interactions || !status.n_ratings) && ["Interactions", status.n_interactions],
    (status.n_ratings || !status.n_interactions) && ["Ratings", status.n_ratings],
    n_dead_letters && ["Rejected messages", n_dead_letters],
  ].filter(Boolean);
  show(byId("totals"), totals, () => totals.map(([label, value]) =>
    html("div", {}, html("dt", {}, label), html("dd", {}, whole(value)))));
}

function draw() {
  if (!latest) return;
  document.title = `${latest.namespace} · hybridcf`;
  show(byId("namespace"), latest.namespace, () => `namespace ${latest.namespace}`);
  offerModels(latest.weights);
  showWelcome(latest);
  showTotals(latest);
  if (currentPage() === "operations") showOperations(latest);
}

// These change slowly, and a failure shows in the health of the next poll.
async function refresh() {
  if (currentPage() === "overview") showTrending();
  const { found: report } = await call("api/report", {});
  if (!report) return;
  showExperiments(report);
  offerPlacements(report.placements);
}

async function poll() {
  // A forgotten tab should cost the worker nothing.
  if (document.hidden) return document.addEventListener("visibilitychange", poll, { once: true });
  const { found: overview, trouble } = await call("api/overview");
  setTimeout(poll, POLL_MS);
  document.body.classList.toggle("stale", !overview);
  if (overview) {
    latest = overview;
    record(overview);
    showConnections(overview);
    draw();
    if (++nPolls % POLLS_PER_REFRESH === 0) refresh();
  } else {
    const since = latest ? ` These figures are from ${clock(latest.time)}.` : "";
    showHealth([[trouble.state, trouble.tone ?? "bad"]], `${trouble.text}${since} This page keeps trying.`);
  }
}

addEventListener("resize", draw);
followAddress({ overview: refresh, items: showItems, users: showUser, placements: showTrial, operations: draw });
poll();
