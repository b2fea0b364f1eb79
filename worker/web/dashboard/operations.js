// The operator's page: load, workers, tuning and rejected messages. It keeps a few minutes of figures for the charts.

import { lineChart } from "./charts.js";
import {
  byId, clock, compact, counted, empty, fixed, html, moment, percent, rough, show, table, whole,
} from "./elements.js";
import { showTuning } from "./tuning.js";

const KEPT_S = 300;
const GAP_S = 10;

let samples = [];

export function record({ time, loads, status, quality }) {
  const total = (name) => Object.values(loads).reduce((sum, load) => sum + load[name], 0);
  const previous = samples.at(-1);
  if (time - previous?.time > GAP_S) samples.push({ time: previous.time + 1 });
  samples.push({
    time,
    events: total("events_per_s"),
    requests: total("requests_per_s"),
    lag: total("lag"),
    stale: status.stale_rows,
    model: quality.hit_rate,
    trending: quality.trending_hit_rate,
  });
  samples = samples.filter((sample) => Math.abs(time - sample.time) < KEPT_S);
}

export function showOperations(overview) {
  for (const part of [showCharts, showWorkers, showTuning, showRejects]) part(overview);
}

function showCharts({ quality, n_samples_needed, words }) {
  const draw = (id, names, options) => lineChart(byId(id), {
    xs: samples.map((sample) => sample.time),
    series: Object.entries(names).map(([field, name]) => ({ name, values: samples.map((sample) => sample[field]) })),
    formatX: clock,
    formatY: compact,
    smallestStep: 1,
    ...options,
  });
  draw("throughput", { events: "events", requests: "requests" });
  draw("lag", { lag: "events", stale: "stale similarity rows" });
  draw("quality", { model: "our lists", trending: "trending" }, {
    formatY: percent,
    smallestStep: 0.01,
    nothing: `Needs ${n_samples_needed} wanted items, and has ${quality.n_wanted}`,
  });
  const errors = quality.n_rated < n_samples_needed ? [] : ["mae", "rmse"];
  show(byId("errors"), quality, () => [
    errors.map((name) => html("div", {}, `${words[name]}: `, html("strong", {}, fixed(quality[name])))),
    `From a sample of ${counted(quality.n_wanted, "wanted item")}`,
    quality.n_rated ? ` and ${counted(quality.n_rated, "new rating")}.` : ".",
  ]);
}

function showWorkers({ worker, loads }) {
  const rows = Object.entries(loads).map(([name, load]) => [
    name === worker ? `${name} (this one)` : name,
    whole(load.events_per_s),
    whole(load.requests_per_s),
    whole(load.lag),
    `${rough(load.median_ms)} ms`,
    `${rough(load.p99_ms)} ms`,
    `${whole(load.memory_bytes && load.memory_bytes / 1e6)} MB`,
  ]);
  const headings = ["Worker", "Events a second", "Requests a second", "Lag", "Median answer", "Slowest 1%", "Memory"];
  show(byId("workers"), rows, () => table(headings, rows));
}

function showRejects({ namespace, started, rejects, n_dead_letters }) {
  const topic = `${namespace}.dead-letters`;
  const held = n_dead_letters == null
    ? `Kafka does not say how many ${topic} holds.`
    : `${topic} holds ${whole(n_dead_letters)} from all workers, each with its reason.`;
  show(byId("dead-letters"), [held, started], () =>
    [held, " Below are this worker's latest, since it started on ", moment(started), "."]);
  show(byId("rejects"), rejects, () => rejects.length
    ? table(["When", "Topic", "Partition", "Offset", "Reason"],
      rejects.map((each) => [moment(each.time), each.topic, `${each.partition}`, `${each.offset}`, each.reason]))
    : empty("None on this worker since it started."));
}
