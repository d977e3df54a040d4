// One partition's utilisation, and its queues' usage and waits, over time.

import { get } from "./api.js";
import { chart, isNarrow } from "./chart.js";
import { h } from "./dom.js";
import { duration, isInBytes, moment, number, percent, quantity, resourceName, timeZone } from "./format.js";
import { card, choices, empty, matcher, toolbar } from "./parts.js";
import { byInterest } from "./resources.js";

/** @typedef {import("./chart.js").Line} Line */

/** Queues have the colours before this one. */
const OTHERS = 8;

/** @param {Place} asked @returns {Promise<Loaded>} */
export async function history(asked) {
  /** @type {Trends} */
  const { times, partitions } = await get("trends");
  // Work may wait in a partition that has no nodes.
  const pools = partitions.filter((each) => Object.keys(each.usable).length > 0 || each.queueWaits.length > 0);
  const pool = asked.get("partition") ? partitions.find((each) => each.name === asked.get("partition")) : pools[0];
  /** @type {Choice[]} */
  const names = pools.map(({ name }) => [name, name]);
  const tools = (/** @type {Place} */ place) =>
    names.some(([name]) => name !== pool?.name) &&
    toolbar(["Partition", choices(place, "partition", pool?.name ?? null, names)]);
  const draw = (/** @type {Place} */ place) =>
    pool && times.length > 1 ? plots(place, times, pool) : card("History", null, empty("There is no history yet."));
  return { data: [times, pool, isNarrow()], draw, tools: { data: [names, pool?.name], draw: tools } };
}

/** @param {Place} place @param {number[]} times @param {PartitionTrend} pool */
function plots(place, times, pool) {
  const isUsed = (/** @type {string} */ name) => name !== "pods" && pool.used[name]?.some((value) => value > 0);
  const resources = byInterest(Object.keys(pool.usable).filter(isUsed));
  const resource = resources.find((name) => name === place.get("resource")) ?? resources[0] ?? "cpu";
  const utilisation = resources.map((name) => ({
    name: resourceName(name),
    values: (pool.used[name] ?? []).map((used, at) => percent(used, pool.usable[name]?.[at] ?? 0)),
  }));
  const pods = [
    { name: "Running", values: pool.running },
    { name: "Waiting", values: pool.waiting },
  ];
  const [colours, matches] = [queueColours(pool), matcher(place.get("q"))];
  /** @type {(path: string, values: Line["values"]) => Line[]} */
  const line = (path, values) =>
    matches(path) ? [{ name: path.replace(/^root\./, ""), values, colour: colours.get(path) }] : [];

  const usage = pool.queues
    .flatMap(({ path, used }) => line(path, used[resource] ?? []))
    .filter(({ values }) => values.some(Boolean));
  const all = pool.used[resource] ?? [];
  const rest = all.map((sum, at) => usage.reduce((left, { values }) => Math.max(0, left - (values[at] ?? 0)), sum));
  if (rest.some((left, at) => left > (all[at] ?? 0) / 1000))
    usage.push({ name: "others", values: rest, colour: OTHERS });

  const waits = (/** @type {keyof WaitTrend} */ figure) => {
    const lines = pool.queueWaits
      .flatMap(({ path, waits }) => line(path, waits[figure]))
      .filter(({ values }) => values.some((value) => value !== null));
    const isBeyond = (/** @type {number | null} */ value, /** @type {number} */ at) =>
      value !== null && lines.every(({ values }) => (values[at] ?? -1) < value - 0.001);
    const whole = { name: "all queues", values: pool.waits[figure], colour: OTHERS };
    return whole.values.some(isBeyond) ? [...lines, whole] : lines;
  };
  const ended = place.get("waits") === "mean" ? "mean" : "longest";

  /** @type {(title: string, tools: Child, lines: Line[], options: import("./chart.js").Options, none: string) => Child} */
  const plot = (title, tools, lines, options, none) =>
    card(title, tools, lines.length > 0 ? chart(title, times, lines, options) : empty(none));
  const [first = 0, last = 0] = [times[0], times.at(-1)];
  return [
    h("p", { class: "span dim" }, `From ${moment(first * 1000)} to ${moment(last * 1000)}, ${timeZone(last * 1000)}`),
    h(
      "div",
      { class: "plots" },
      plot("Utilisation", null, utilisation, { show: (value) => `${number(value)}%`, top: 100 }, "Nothing was used."),
      plot(
        "Usage by queue",
        choices(
          place,
          "resource",
          resource,
          resources.map((name) => [name, resourceName(name)]),
        ),
        usage,
        { show: (value) => quantity(resource, value), style: "stack", base: isInBytes(resource) ? 2 : 10 },
        "Nothing was used.",
      ),
      plot(
        "Oldest waiting pod, by queue",
        null,
        waits("unfinished"),
        { show: duration, base: 60 },
        "No pod was left waiting.",
      ),
      plot(
        "Waits of pods that started, by queue",
        choices(place, "waits", ended, [
          ["longest", "Longest"],
          ["mean", "Mean"],
        ]),
        waits(ended),
        { show: duration, style: "dots", base: 60 },
        "No pod has started.",
      ),
      plot("Pods", null, pods, { show: number, isWhole: true }, ""),
    ),
  ];
}

/** A queue has one colour in every plot, and no two in one plot have the same. @param {PartitionTrend} pool */
function queueColours({ queues, queueWaits }) {
  const colours = new Map(queues.map(({ path }, position) => [path, position]));
  const taken = queueWaits.map(({ path }) => colours.get(path));
  const preferred = Array.from({ length: OTHERS }, (_, step) => (queues.length + step) % OTHERS);
  const spare = preferred.filter((colour) => !taken.includes(colour));
  for (const { path } of queueWaits) if (!colours.has(path)) colours.set(path, spare.shift() ?? OTHERS);
  return colours;
}
