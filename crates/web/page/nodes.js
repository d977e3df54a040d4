// The map of nodes, by pool and topology.

import { get } from "./api.js";
import { bookingCard } from "./bookings.js";
import { h } from "./dom.js";
import { counted, number, resourceName, words } from "./format.js";
import { card, choices, empty, legend, mainResources } from "./parts.js";

/** @typedef {import("./place.js").Place} Place */

/** @param {Place} place @param {Overview} overview @returns {Promise<Loaded>} */
export async function nodes(place, overview) {
  const keys = overview.topologyKeys;
  const by = place.get("by") ?? keys.find((key) => key.includes("topology")) ?? "none";
  const resource = place.get("resource");
  /** @type {[{groups: NodeGroup[]}, Page<Booking>]} */
  const [{ groups }, bookings] = await Promise.all([
    get("node-map", { by, resource, search: place.get("q") }),
    get("bookings", {}),
  ]);
  const draw = () => {
    /** @type {[string, Child][]} */
    const resources = mainResources(overview.partitions, 5).map((name) => [name, resourceName(name)]);
    const offered = [...new Set([...keys.slice(0, 6), by])].filter((key) => key !== "none");
    /** @type {[string, Child][]} */
    const levels = offered.map((key) => [key, h("span", { title: key }, key.split("/").at(-1))]);
    const count = groups.reduce((sum, group) => sum + group.names.length, 0);
    const side = `${Math.max(9, Math.min(44, Math.round(650 / Math.sqrt(count))))}px`;
    const pool = (/** @type {string} */ name) => {
      const poolGroups = groups.filter((group) => group.partition === name);
      return card(
        overview.partitions.length > 1 ? `Partition ${name}` : "Nodes",
        legend([
          ["scale", "Empty to full"],
          ["cell held-room", "Room held"],
          ["cell closed", "Takes no pods"],
          ["cell absent", "Has none"],
        ]),
        h(
          "div",
          { class: "map", "--side": side },
          poolGroups.map((each) => group(place, each, poolGroups.length > 1)),
        ),
      );
    };
    return [
      h(
        "div",
        { class: "toolbar" },
        h("span", { class: "dim" }, "Colour by"),
        choices(place, "resource", resource, [[null, "Fullest"], ...resources]),
        h("span", { class: "dim" }, "Group by"),
        choices(place, "by", by, [["none", "Partition"], ...levels]),
      ),
      count > 0
        ? [...new Set(groups.map((group) => group.partition))].map(pool)
        : card("Nodes", null, empty("No node matches.")),
      bookings.total > 0 && bookingCard(place, bookings.items, overview.time),
    ];
  };
  return { data: [groups, keys, bookings, bookings.total > 0 && overview.time.slice(0, -3)], draw };
}

/** @param {Place} place @param {NodeGroup} group @param {boolean} hasOthers */
function group(place, { value, names, states, used, held }, hasOthers) {
  const known = used.filter((share) => share !== null);
  const mean = known.reduce((sum, share) => sum + Math.min(share, 100), 0) / known.length;
  // One address, with the name put in, spares thousands of parsings.
  const [before, chosen] = [place.with({ pod: null, node: null }), place.get("node")];
  const cell = (/** @type {string} */ name, /** @type {number} */ position) => {
    const [share, state] = [used[position] ?? null, states[position] ?? "ready"];
    const notes = [share !== null && `${share}%`, state !== "ready" && words(state), held[position] && "room held"];
    const marks = [share === null && "absent", state !== "ready" && "closed", held[position] && "held-room"];
    const label = [name, ...notes].filter(Boolean).join(", ");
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
  return h(
    "div",
    { class: "group", "--count": names.length, "--columns": Math.ceil(Math.sqrt(names.length * 2)) },
    h(
      "div",
      { class: "figures" },
      hasOthers && h("strong", {}, value ?? "No label"),
      h("span", { class: "dim" }, counted(names.length, "node"), known.length > 0 && ` · ${number(Math.round(mean))}%`),
    ),
    h("div", { class: "cells" }, names.map(cell)),
  );
}
