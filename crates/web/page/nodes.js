// The map of nodes, in groups that each say what is used and free.

import { get } from "./api.js";
import { bookingCard } from "./bookings.js";
import { h } from "./dom.js";
import { counted, percent, quantity, resourceName, wholePercent, words } from "./format.js";
import { bar, card, choices, empty, legend, menu, notes, toolbar } from "./parts.js";
import { allResources, mainResources } from "./resources.js";

/** No label has this key, so all the nodes of a partition fall in one group. */
const BY_PARTITION = "@partition";
const BY_FLAVOR = "@flavor";
const KINDS = new Map([
  ["topology", "Topology"],
  ["flavor", "Flavors"],
]);
/** With no resource chosen, a group has figures for so many. */
const MOST_FIGURES = 3;
/** Of one partition. More would take seconds to draw. */
const MOST_GROUPS = 1000;
const NAMES = new Intl.Collator("en", { numeric: true });

/** The orders of groups, each with the figure of which the largest comes first. */
const ORDERS = new Map(
  /** @type {[string, {name: string, figure: (room: Room, resource: string) => number}][]} */ ([
    ["free", { name: "Most free", figure: (room, name) => room.free[name] ?? 0 }],
    ["used", { name: "Fullest", figure: (room, name) => percent(room.used[name] ?? 0, room.total[name] ?? 0) }],
    ["total", { name: "Largest", figure: (room, name) => room.total[name] ?? 0 }],
  ]),
);

/** What the last answer suggested grouping by. It spares a second request at each refresh. */
let usualGrouping = BY_PARTITION;

/** @param {Place} asked @param {Overview} overview @returns {Promise<Loaded>} */
export async function nodes(asked, overview) {
  const [resource, sort] = [asked.get("resource"), asked.get("sort")];
  /** @type {[NodeMap & {by: string}, Page<Booking>]} */
  const [{ groups, groupings, by }, bookings] = await Promise.all([getMap(asked), get("bookings")]);
  const [main, all] = [mainResources(overview.partitions), allResources(overview.partitions)];
  const shown = resource ? [resource] : main;
  const [sortedBy = "cpu"] = shown;

  const tools = (/** @type {Place} */ place) => {
    /** @type {Choice[]} */
    const orders = [...ORDERS].map(([key, { name }]) => [key, name]);
    /** @type {Choice[]} */
    const resources = all.map((name) => [name, resourceName(name)]);
    return toolbar(
      ["Group by", menu(place, "by", by, groupingOptions(groupings))],
      ["Resource", menu(place, "resource", resource, [["", [[null, "Each node's fullest"], ...resources]]])],
      [`Sort (${resourceName(sortedBy)})`, choices(place, "sort", sort, [[null, "Name"], ...orders])],
    );
  };
  const draw = (/** @type {Place} */ place) => {
    const count = groups.reduce((sum, group) => sum + group.names.length, 0);
    const side = `${Math.max(9, Math.min(44, Math.round(650 / Math.sqrt(count))))}px`;
    const figure = (/** @type {NodeGroup} */ { room }) => ORDERS.get(sort ?? "")?.figure(room, sortedBy) ?? 0;
    const sorted = groups.toSorted(
      (a, b) =>
        figure(b) - figure(a) ||
        Number(a.value === null) - Number(b.value === null) ||
        NAMES.compare(a.value ?? "", b.value ?? ""),
    );
    const unnamed = by === BY_PARTITION ? "All nodes" : by === BY_FLAVOR ? "No flavor" : "No label";
    const pool = (/** @type {string} */ name) => {
      const own = sorted.filter((each) => each.partition === name);
      const more = own.length - MOST_GROUPS;
      return card(
        overview.partitions.length > 1 ? `Partition ${name}` : "Nodes",
        legend([
          ["scale", "Empty to full"],
          ["cell held-room", "Room held"],
          ["cell closed", "Unavailable"],
          ["cell absent", "Has none"],
        ]),
        h(
          "div",
          { class: "map", "--side": side },
          own.slice(0, MOST_GROUPS).map((each) => group(place, each, unnamed, shown)),
        ),
        more > 0 &&
          empty(`${counted(more, "more group is", "more groups are")} not shown; sort or search to find one.`),
      );
    };
    return [
      count > 0
        ? [...new Set(groups.map((each) => each.partition))].map(pool)
        : card("Nodes", null, empty(asked.get("q") ? "No node matches." : "There are no nodes.")),
      bookings.total > 0 && bookingCard(place, bookings.items, overview.time),
    ];
  };
  return {
    data: [groups, by, shown, bookings, bookings.total > 0 && overview.time.slice(0, -3)],
    draw,
    tools: { data: [groupings, by, all, sortedBy], draw: tools },
  };
}

/** By default it is grouped by the first topology level that divides the nodes, or by flavor. @param {Place} asked */
async function getMap(asked) {
  /** @type {(by: string) => Promise<NodeMap & {by: string}>} */
  const groupedBy = async (by) => {
    /** @type {NodeMap} */
    const map = await get("node-map", { by, resource: asked.get("resource"), search: asked.get("q") });
    usualGrouping = map.groupings.find(({ kind, divides }) => divides && KINDS.has(kind))?.by ?? BY_PARTITION;
    return { ...map, by };
  };
  const map = await groupedBy(asked.get("by") || usualGrouping);
  return asked.get("by") || map.by === usualGrouping ? map : groupedBy(usualGrouping);
}

/** @param {Grouping[]} groupings @returns {[string, Choice[]][]} */
function groupingOptions(groupings) {
  const sections = new Map(/** @type {[string, Choice[]][]} */ ([["", [[BY_PARTITION, "Partition"]]]]));
  for (const { by, kind } of groupings) {
    const title = KINDS.get(kind) ?? "Other labels";
    if (!sections.has(title)) sections.set(title, []);
    sections.get(title)?.push([by, by === BY_FLAVOR ? "Flavor" : by]);
  }
  return [...sections];
}

/** @param {Room} room @param {string} name */
function figures(room, name) {
  const [used = 0, total = 0, free = 0, unavailable = 0] = [room.used, room.total, room.free, room.unavailable].map(
    (part) => part[name],
  );
  const show = (/** @type {number} */ value) => quantity(name, value);
  return h(
    "div",
    { class: "room" },
    h(
      "div",
      { class: "figures" },
      h("span", { class: "name" }, resourceName(name)),
      " ",
      h("span", {}, `${show(used)} of ${show(total)}`),
      " ",
      h("strong", {}, `${show(free)} free`),
      " ",
      total > 0 && h("span", { class: "dim" }, wholePercent(used, total)),
    ),
    bar(total, { used }),
    unavailable > 0 && notes(`${show(unavailable)} unavailable`),
  );
}

/** @param {Place} place @param {NodeGroup} group @param {string} unnamed @param {string[]} resources */
function group(place, { value, room, names, states, used, held }, unnamed, resources) {
  // One address, with the name put in, spares thousands of parsings.
  const [before, chosen] = [place.withoutPanel(), place.get("node")];
  const cell = (/** @type {string} */ name, /** @type {number} */ position) => {
    const [share, state] = [used[position] ?? null, states[position] ?? "ready"];
    const facts = [share !== null && `${share}%`, state !== "ready" && words(state), held[position] && "room held"];
    const marks = [share === null && "absent", state !== "ready" && "closed", held[position] && "held-room"];
    const label = [name, ...facts].filter(Boolean).join(", ");
    return h("a", {
      class: ["cell", ...marks].filter(Boolean).join(" "),
      href: `${before}${before.includes("?") ? "&" : "?"}node=${encodeURIComponent(name)}`,
      title: label,
      "aria-label": label,
      "aria-current": name === chosen && "true",
      "data-key": `node ${name}`,
      tabindex: position > 0 && -1,
      "--load": `${Math.min(share ?? 0, 100)}%`,
    });
  };
  const present = resources.filter((name) => room.total[name] || room.unavailable[name]);
  return h(
    "div",
    { class: "group", "--count": names.length, "--columns": Math.ceil(Math.sqrt(names.length * 2)) },
    h(
      "div",
      { class: "figures" },
      h("strong", { class: "name" }, value === "" ? "Empty value" : (value ?? unnamed)),
      " ",
      h("span", { class: "dim" }, counted(names.length, "node")),
    ),
    present.slice(0, MOST_FIGURES).map((name) => figures(room, name)),
    h("div", { class: "cells" }, names.map(cell)),
  );
}
