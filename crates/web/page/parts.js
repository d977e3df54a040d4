// The parts that several views are made of.

import { h } from "./dom.js";
import { byInterest, number, percent } from "./format.js";

/** @typedef {import("./place.js").Place} Place */

export const PAGE_SIZE = 50;

/** @param {Child} title @param {Child} tools @param {Child[]} content */
export function card(title, tools, ...content) {
  return h("section", { class: "card" }, h("div", { class: "card-head" }, h("h2", {}, title), tools), content);
}

/** @param {string[]} headings One that starts with `>` is over numbers. @param {Child[]} rows */
export function table(headings, rows) {
  const heading = (/** @type {string} */ text) =>
    h("th", { scope: "col", class: text.startsWith(">") && "number" }, text.replace(/^>/, ""));
  return h(
    "div",
    { class: "scroller" },
    h("table", {}, h("thead", {}, h("tr", {}, headings.map(heading))), h("tbody", {}, rows)),
  );
}

/** @param {string} text */
export function empty(text) {
  return h("p", { class: "empty" }, text);
}

/** @param {Child} text @param {string} tone */
export function badge(text, tone = "plain") {
  return h("span", { class: `badge ${tone}` }, text);
}

/** A link that the arrow keys move to and from. @param {string} href @param {string} key @param {Child[]} text */
export function rowLink(href, key, ...text) {
  return h("a", { href, class: "stop", "data-key": key }, text);
}

/** @param {string} namespace @param {string} name */
export function fullName(namespace, name) {
  return [h("span", { class: "dim" }, `${namespace}/`), name];
}

/**
 * A bar of parts that follow one another, with marks on it.
 * @param {number} whole
 * @param {Record<string, number>} parts By class.
 * @param {Record<string, number | undefined>} marks By class.
 */
export function bar(whole, parts, marks = {}) {
  const part = (/** @type {[string, number]} */ [name, value]) =>
    value > 0 && h("i", { class: name, "--size": `${percent(value, whole)}%` });
  const mark = (/** @type {[string, number | undefined]} */ [name, value]) =>
    value !== undefined && h("b", { class: name, "--at": `${percent(value, whole)}%` });
  const track = h("span", {}, Object.entries(parts).map(part));
  return h("div", { class: "bar", "aria-hidden": "true" }, track, Object.entries(marks).map(mark));
}

/** @param {[string, string][]} items Each one's class and meaning. */
export function legend(items) {
  return h(
    "div",
    { class: "legend" },
    items.map(([name, text]) => h("span", {}, h("i", { class: name }), text)),
  );
}

/**
 * Links that each set one parameter.
 * @param {Place} place
 * @param {string} name
 * @param {string | null} chosen
 * @param {[string | null, Child][]} options
 */
export function choices(place, name, chosen, options) {
  const link = (/** @type {[string | null, Child]} */ [value, text]) =>
    h(
      "a",
      {
        href: place.filtered({ [name]: value }),
        "aria-current": value === chosen && "true",
        "data-key": `${name} ${value}`,
      },
      text,
    );
  return h("div", { class: "choices", role: "group", "aria-label": name }, options.map(link));
}

/** @param {Place} place @param {Page<unknown>} page */
export function pager(place, { total, offset, items }) {
  const link = (/** @type {string} */ text, /** @type {number} */ to, /** @type {boolean} */ exists) =>
    exists
      ? h("a", { href: place.with({ offset: to > 0 ? String(to) : null }), "data-key": text }, text)
      : h("span", {}, text);
  const end = offset + items.length;
  return (
    (offset > 0 || end < total) &&
    h(
      "div",
      { class: "pager" },
      h("span", {}, `${number(Math.min(offset + 1, end))}–${number(end)} of ${number(total)}`),
      link("Previous", offset - PAGE_SIZE, offset > 0),
      link("Next", end, end < total),
    )
  );
}

/** The resources that are worth a column or a plot. @param {PartitionTotals[]} partitions @param {number} most */
export function mainResources(partitions, most) {
  const wanted = partitions.flatMap((partition) => Object.keys({ ...partition.used, ...partition.waiting }));
  const offered = partitions.flatMap((partition) => Object.keys(partition.capacity));
  const isMinor = (/** @type {string} */ name) => name === "ephemeral-storage" || name.startsWith("hugepages-");
  const names = [...wanted, ...offered.filter((name) => !isMinor(name))].filter((name) => name !== "pods");
  return byInterest(names).slice(0, most);
}
