// The figures at the top of every view.

import { h } from "./dom.js";
import { counted, noun, number, quantity, reasonName, resourceName, wholePercent } from "./format.js";
import { bar, notes } from "./parts.js";
import { address } from "./place.js";
import { mainResources } from "./resources.js";

const MOST_GAUGES = 4;

/** @param {Overview} overview @returns {Loaded} */
export function summary(overview) {
  const { partitions, waiting, running, nodes, warnings } = overview;
  const link = (/** @type {string} */ view, parameters = {}) =>
    overview.restricted ? null : address(view, parameters);
  const gauge = (/** @type {string} */ name) => {
    const sum = (/** @type {(partition: PartitionTotals) => Resources} */ part) =>
      partitions.reduce((all, partition) => all + (part(partition)[name] ?? 0), 0);
    const room = (/** @type {keyof Room} */ part) => sum((partition) => partition.room[part]);
    const [used, total, free, unavailable] = [room("used"), room("total"), room("free"), room("unavailable")];
    const held = Math.min(
      free,
      sum((partition) => partition.held),
    );
    const show = (/** @type {number} */ value) => quantity(name, value);
    return tile(
      link("nodes", { resource: name }),
      resourceName(name),
      total > 0 ? wholePercent(used, total) : "–",
      `${show(used)} of ${show(total)}`,
      bar(total, { used, held }),
      notes(
        `${show(free)} free${held > 0 ? ` (${show(held)} held)` : ""}`,
        unavailable > 0 && `${show(unavailable)} unavailable`,
      ),
    );
  };
  const reasons = overview.reasons.toSorted((a, b) => b.count - a.count).slice(0, 2);
  const why = reasons.map((entry) => `${number(entry.count)} ${reasonName(entry.reason).toLowerCase()}`);
  const draw = () => [
    h(
      "div",
      { class: "tiles" },
      tile(
        link("waiting"),
        "Waiting",
        number(waiting),
        noun(waiting, "pod"),
        why.length > 0 ? notes(...why) : notes(waiting > 0 ? "Not tried yet" : "Nothing is held up"),
      ),
      tile(link("decisions"), "Running", number(running), noun(running, "pod"), notes(`on ${counted(nodes, "node")}`)),
      mainResources(partitions).slice(0, MOST_GAUGES).map(gauge),
    ),
    warnings.slice(0, 3).map((text) => h("p", { class: "notice" }, text)),
  ];
  return { data: [partitions, waiting, running, nodes, why, warnings], draw };
}

/** @param {string | null} href @param {string} title @param {string} figure @param {string} unit @param {Child[]} rest */
function tile(href, title, figure, unit, ...rest) {
  return h(
    "a",
    { class: "card tile", href },
    h("small", { class: "name", title }, title),
    h("div", {}, h("strong", {}, figure), " ", h("span", { class: "dim" }, unit)),
    rest,
  );
}
