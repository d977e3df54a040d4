// The parts that several views are made of.

import { PAGE_SIZE } from "./api.js";
import { h } from "./dom.js";
import { number, percent, reasonName } from "./format.js";

const REASON_TONES = new Map([
  ["Unschedulable", "warn"],
  ["QuotaExceeded", "bad"],
  ["QueueUnavailable", "bad"],
  ["Unsupported", "bad"],
  ["SchedulerError", "bad"],
]);

/** @param {Child} title @param {Child} tools @param {Child[]} content */
export function card(title, tools, ...content) {
  return h("section", { class: "card" }, h("div", { class: "card-head" }, h("h2", {}, title), tools), content);
}

/**
 * On a phone a row is a block, in which a cell of the class `labelled` has its heading beside it.
 * @param {string[]} headings One that starts with `>` is over numbers.
 * @param {Child[]} rows
 */
export function table(headings, rows) {
  const names = headings.map((text) => text.replace(/^>/, ""));
  const heading = (/** @type {string} */ text, /** @type {number} */ column) =>
    h("th", { scope: "col", class: text.startsWith(">") && "number" }, names[column]);
  const body = h("tbody", {}, rows);
  for (const cell of /** @type {NodeListOf<HTMLTableCellElement>} */ (body.querySelectorAll("td.labelled"))) {
    cell.setAttribute("data-label", names[cell.cellIndex] ?? "");
  }
  return h("div", { class: "scroller" }, h("table", {}, h("thead", {}, h("tr", {}, headings.map(heading))), body));
}

/** Small remarks on one line, which breaks only between them. @param {(string | false)[]} texts */
export function notes(...texts) {
  const parts = texts.filter(Boolean).map((text, position) => [position > 0 && " · ", h("span", {}, text)]);
  return h("small", { class: "notes" }, parts);
}

/** Whether a text has each word of `search`, in any case. @param {string | null} search */
export function matcher(search) {
  const wanted = (search ?? "").toLowerCase().split(/\s+/);
  return (/** @type {string} */ text) => wanted.every((word) => text.toLowerCase().includes(word));
}

/** @param {string} text */
export function empty(text) {
  return h("p", { class: "empty" }, text);
}

/** @param {Child} text @param {string} tone */
export function badge(text, tone = "plain") {
  return h("span", { class: `badge ${tone}` }, text);
}

/** Why a pod waits, as its condition has it. @param {string | null} reason */
export function reasonBadge(reason) {
  return badge(reasonName(reason), REASON_TONES.get(reason ?? ""));
}

/** A link that the arrow keys move to and from. @param {string} href @param {string} key @param {Child[]} text */
export function rowLink(href, key, ...text) {
  return h("a", { href, class: "stop", "data-key": key }, text);
}

/** @param {Place} place @param {string} node @param {string} row What tells this link from others to the node. */
export function nodeLink(place, node, row = "") {
  return h("a", { href: place.toNode(node), "data-key": `${row} node ${node}` }, node);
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
 * @param {Choice[]} options
 */
export function choices(place, name, chosen, options) {
  const link = (/** @type {Choice} */ [value, text]) =>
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

/**
 * The same for many options, as a menu.
 * @param {Place} place
 * @param {string} name
 * @param {string | null} chosen It is added if it is not among them.
 * @param {[string, Choice[]][]} sections Each with its title, which may be empty.
 */
export function menu(place, name, chosen, sections) {
  const option = (/** @type {Choice} */ [value, text]) =>
    h("option", { value: value ?? "", selected: value === chosen }, text);
  const isListed = sections.some(([, options]) => options.some(([value]) => value === chosen));
  const select = h(
    "select",
    { "aria-label": name, "data-key": name },
    !isListed && option([chosen, chosen]),
    sections.map(([label, options]) => (label ? h("optgroup", { label }, options.map(option)) : options.map(option))),
  );
  select.addEventListener("change", () => {
    location.hash = place.filtered({ [name]: /** @type {HTMLSelectElement} */ (select).value });
  });
  return select;
}

/** @param {[string, HTMLElement][]} tools Each with its caption. */
export function toolbar(...tools) {
  const tool = (/** @type {[string, HTMLElement]} */ [caption, control]) => {
    control.setAttribute("aria-label", caption);
    return h("div", {}, h("span", { class: "dim name" }, caption), control);
  };
  return h("div", { class: "toolbar" }, tools.map(tool));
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
