// The latest starts and evictions.

import { getPage } from "./api.js";
import { h } from "./dom.js";
import { between, duration, words } from "./format.js";
import { badge, card, choices, empty, fullName, nodeLink, pager, rowLink, table } from "./parts.js";

/** @param {Place} asked @param {Overview} overview @returns {Promise<Loaded>} */
export async function decisions(asked, overview) {
  const kind = asked.get("kind");
  /** @type {Page<Decision>} */
  const page = await getPage("decisions", { state: kind, search: asked.get("q") }, asked.get("offset"));
  const row = (/** @type {Place} */ place, /** @type {Decision} */ decision) => {
    const key = `${decision.kind} ${decision.time} ${decision.namespace}/${decision.name}`;
    const work = decision.gang ? `gang ${decision.gang}` : decision.workload;
    return h(
      "tr",
      {},
      h(
        "th",
        { scope: "row" },
        rowLink(place.toPod(decision.namespace, decision.name), key, fullName(decision.namespace, decision.name)),
        h("small", {}, [work, decision.queue].filter(Boolean).join(" · ")),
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
      h("td", { class: "labelled" }, nodeLink(place, decision.node, key)),
      h("td", { class: "number", title: decision.time }, `${between(decision.time, overview.time)} ago`),
    );
  };
  const draw = (/** @type {Place} */ place) =>
    card(
      "Recent decisions",
      choices(place, "kind", kind, [
        [null, "All"],
        ["start", "Starts"],
        ["eviction", "Evictions"],
      ]),
      page.items.length > 0
        ? table(
            ["Pod", "What", "Node", ">When"],
            page.items.map((decision) => row(place, decision)),
          )
        : empty(kind || asked.get("q") ? "No decision matches." : "Nothing has been decided yet."),
      pager(place, page),
    );
  return { data: [page, overview.time.slice(0, -2)], draw };
}
