// The figures at the top of every view.

import { h } from "./dom.js";
import { number, percent, quantity, reasonName, resourceName } from "./format.js";
import { bar, mainResources } from "./parts.js";
import { address } from "./place.js";

/** @param {Overview} overview */
export function summary(overview) {
  const total = (/** @type {"usable" | "used" | "held"} */ part, /** @type {string} */ name) =>
    overview.partitions.reduce((sum, partition) => sum + (partition[part][name] ?? 0), 0);
  const gauge = (/** @type {string} */ name) => {
    const [usable, used, held] = [total("usable", name), total("used", name), total("held", name)];
    return tile(
      address("nodes", { resource: name }),
      resourceName(name),
      `${Math.floor(percent(used, usable))}%`,
      `of ${quantity(name, usable)}`,
      bar(usable, { used, held }),
    );
  };
  const reasons = overview.reasons.toSorted((a, b) => b.count - a.count).slice(0, 2);
  const why = reasons.map((entry) => `${number(entry.count)} ${reasonName(entry.reason).toLowerCase()}`).join(" · ");
  return [
    h(
      "div",
      { class: "tiles" },
      tile(
        address("waiting"),
        "Waiting",
        number(overview.waiting),
        "pods",
        h("small", {}, why || "Nothing is held up"),
      ),
      tile(
        address("decisions"),
        "Running",
        number(overview.running),
        "pods",
        h("small", {}, `on ${number(overview.nodes)} nodes`),
      ),
      mainResources(overview.partitions, 3).map(gauge),
    ),
    overview.warnings.slice(0, 3).map((text) => h("p", { class: "notice" }, text)),
  ];
}

/** @param {string} href @param {string} title @param {string} figure @param {string} unit @param {Child} rest */
function tile(href, title, figure, unit, rest) {
  return h(
    "a",
    { class: "card tile", href },
    h("small", {}, title),
    h("div", {}, h("strong", {}, figure), h("span", { class: "dim" }, unit)),
    rest,
  );
}
