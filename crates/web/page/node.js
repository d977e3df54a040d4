// One node, in the side panel.

import { get, Refusal } from "./api.js";
import { termsInWords } from "./bookings.js";
import { h } from "./dom.js";
import { section } from "./explanation.js";
import { number, quantity, resourceName, words } from "./format.js";
import { badge, bar } from "./parts.js";
import { byInterest } from "./resources.js";
import { podTable } from "./waiting.js";

/** @param {string} name @returns {Promise<Loaded>} */
export async function node(name) {
  /** @type {[Page<ClusterNode>, Page<Pod>, Page<Hold>]} */
  const [{ items }, pods, holds] = await Promise.all([
    get("nodes", { node: name }),
    get("pods", { node: name, limit: 250 }),
    get("holds", { node: name }),
  ]);
  const [shown] = items;
  if (!shown) throw new Refusal(404, `there is no node called ${name}`);
  const gauge = (/** @type {string} */ resource) => {
    const [all, used] = [shown.allocatable[resource] ?? 0, shown.used[resource] ?? 0];
    return h(
      "div",
      { class: "filter" },
      h(
        "div",
        { class: "figures" },
        h("strong", { class: "name" }, resourceName(resource)),
        h("span", {}, `${quantity(resource, used)} of ${quantity(resource, all)}`),
      ),
      bar(all, { used, held: Math.min(shown.held[resource] ?? 0, all - used) }),
    );
  };
  const holder = (/** @type {Place} */ place, /** @type {Hold} */ hold) =>
    h(
      "p",
      {},
      badge(words(hold.kind), "held"),
      h("a", { href: place.toPod(hold.namespace, hold.name) }, `${hold.namespace}/${hold.name}`),
    );
  const booking = (/** @type {BookingTerms} */ terms) => h("p", {}, badge(terms.name, "held"), termsInWords(terms));
  const tags = (/** @type {string[]} */ texts) =>
    h(
      "div",
      { class: "tags" },
      texts.map((text) => h("code", {}, text)),
    );
  const draw = (/** @type {Place} */ place) => [
    h("h2", {}, shown.name),
    h(
      "p",
      {},
      badge(words(shown.state), shown.state === "ready" ? "good" : "bad"),
      h("span", { class: "dim" }, `partition ${shown.partition}`),
    ),
    section("Requested", byInterest(Object.keys(shown.allocatable), (resource) => shown.used[resource]).map(gauge)),
    holds.total > 0 &&
      section(
        "Room held for",
        holds.items.map((hold) => holder(place, hold)),
      ),
    shown.bookings.length > 0 && section("Booked", shown.bookings.map(booking)),
    pods.total > 0 && section(`Pods (${number(pods.total)})`, podTable(place, pods.items)),
    shown.taints.length > 0 && section("Taints", tags(shown.taints)),
    section("Labels", tags(Object.entries(shown.labels).map(([key, value]) => `${key}=${value}`))),
  ];
  return { data: [shown, pods, holds], draw };
}
