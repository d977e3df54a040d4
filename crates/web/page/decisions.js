// The latest starts and evictions.

import { get } from "./api.js";
import { h } from "./dom.js";
import { between, duration, words } from "./format.js";
import { badge, card, choices, empty, fullName, PAGE_SIZE, pager, rowLink, table } from "./parts.js";

/** @param {import("./place.js").Place} place @param {Overview} overview @returns {Promise<Loaded>} */
export async function decisions(place, overview) {
  const kind = place.get("kind");
  /** @type {Page<Decision>} */
  const page = await get("decisions", {
    state: kind,
    search: place.get("q"),
    offset: place.get("offset"),
    limit: PAGE_SIZE,
  });
  const row = (/** @type {Decision} */ decision) =>
    h(
      "tr",
      {},
      h(
        "th",
        { scope: "row" },
        rowLink(
          place.toPod(decision.namespace, decision.name),
          `${decision.kind} ${decision.time} ${decision.namespace}/${decision.name}`,
          fullName(decision.namespace, decision.name),
        ),
        decision.queue && h("small", {}, decision.queue),
      ),
      h(
        "td",
        { class: "why" },
        h(
          "div",
          {},
          decision.cause ? badge(`Evicted: ${words(decision.cause).toLowerCase()}`, "bad") : badge("Started", "good"),
          decision.message ?? `after ${duration(decision.waited ?? 0)}`,
        ),
      ),
      h("td", {}, h("a", { href: place.toNode(decision.node) }, decision.node)),
      h("td", { class: "number", title: decision.time }, `${between(decision.time, overview.time)} ago`),
    );
  const draw = () =>
    card(
      "Recent decisions",
      choices(place, "kind", kind, [
        [null, "All"],
        ["start", "Starts"],
        ["eviction", "Evictions"],
      ]),
      page.items.length > 0 ? table(["Pod", "What", "Node", ">When"], page.items.map(row)) : empty("There is none."),
      pager(place, page),
    );
  return { data: [page, overview.time.slice(0, -2)], draw };
}
