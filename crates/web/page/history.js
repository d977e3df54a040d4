// Utilisation, the queues' usage and waits, over time.

import { get } from "./api.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { byInterest, duration, isInBytes, number, percent, quantity, resourceName } from "./format.js";
import { card, choices, empty } from "./parts.js";

/** @param {import("./place.js").Place} place @param {Overview} overview @returns {Promise<Loaded>} */
export async function history(place, overview) {
  /** @type {Trends} */
  const trends = await get("trends");
  const draw = () => {
    const pools = trends.partitions.filter((partition) => Object.keys(partition.usable).length > 0);
    const pool = pools.find((partition) => partition.name === place.get("partition")) ?? pools[0];
    if (!pool || trends.times.length < 2) return card("History", null, empty("There is no history yet."));
    const isUsed = (/** @type {string} */ name) => name !== "pods" && pool.used[name]?.some((value) => value > 0);
    const resources = byInterest(Object.keys(pool.usable).filter(isUsed));
    const resource = resources.find((name) => name === place.get("resource")) ?? resources[0] ?? "cpu";
    const axis = { times: trends.times, isRelative: overview.role === "simulation" };
    const utilisation = (/** @type {string} */ name) => ({
      name: resourceName(name),
      values: (pool.used[name] ?? []).map((used, at) => percent(used, pool.usable[name]?.[at] ?? 0)),
    });
    const queues = pool.queues.map((queue) => ({
      name: queue.path.replace(/^root\./, ""),
      values: queue.used[resource] ?? [],
    }));
    const rest = (pool.used[resource] ?? []).map((all, at) =>
      queues.reduce((left, series) => Math.max(0, left - (series.values[at] ?? 0)), all),
    );
    const hasRest = rest.some((left, at) => left > (pool.used[resource]?.[at] ?? 0) / 1000);
    const usage = [
      ...queues.filter((series) => series.values.some(Boolean)),
      ...(hasRest ? [{ name: "others", values: rest }] : []),
    ];
    const waits = [
      { name: "Longest", values: trends.longestWait },
      { name: "Mean", values: trends.meanWait },
    ];
    const pods = [
      { name: "Running", values: pool.running },
      { name: "Waiting", values: pool.waiting },
    ];
    return [
      pools.length > 1 &&
        h(
          "div",
          { class: "toolbar" },
          h("span", { class: "dim" }, "Partition"),
          choices(
            place,
            "partition",
            pool.name,
            pools.map((partition) => [partition.name, partition.name]),
          ),
        ),
      h(
        "div",
        { class: "plots" },
        card(
          "Utilisation",
          null,
          chart("Utilisation", axis, resources.map(utilisation), { show: (value) => `${number(value)}%`, top: 100 }),
        ),
        card(
          "Usage by queue",
          choices(
            place,
            "resource",
            resource,
            resources.map((name) => [name, resourceName(name)]),
          ),
          chart("Usage by queue", axis, usage, {
            show: (value) => quantity(resource, value),
            style: "stack",
            base: isInBytes(resource) ? 2 : 10,
          }),
        ),
        card("Pods", null, chart("Pods", axis, pods, { show: number })),
        card(
          "Waits of the pods that started",
          null,
          chart("Waits", axis, waits, { show: duration, style: "dots", base: 60 }),
        ),
      ),
    ];
  };
  return { data: trends, draw };
}
