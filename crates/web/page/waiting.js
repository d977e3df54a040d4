// The work that waits, and the room that is held for it.

import { get, getPage } from "./api.js";
import { h } from "./dom.js";
import { between, counted, number, reasonName, size, untilStart, words } from "./format.js";
import { badge, card, choices, empty, fullName, nodeLink, pager, reasonBadge, rowLink, table } from "./parts.js";

/** @param {Place} asked @param {Overview} overview @returns {Promise<Loaded>} */
export async function waiting(asked, overview) {
  const [queue, search, reason] = [asked.get("queue"), asked.get("q"), asked.get("reason")];
  const scope = { queue, search, partition: asked.get("partition") };
  /** @type {[Page<Work>, Page<Hold>, Page<Pod> | null]} */
  const [work, holds, running] = await Promise.all([
    getPage("waiting", { ...scope, state: reason }, asked.get("offset")),
    get("holds", { ...scope, limit: 10 }),
    search ? get("pods", { ...scope, state: "running", limit: 10 }) : null,
  ]);
  const draw = (/** @type {Place} */ place) => {
    const offered = new Set([...overview.reasons.map((entry) => entry.reason), ...(reason ? [reason] : [])]);
    /** @type {Choice[]} */
    const reasons = [...offered].map((name) => [name, reasonName(name)]);
    const within = queue ?? (scope.partition && `partition ${scope.partition}`);
    const clear = h(
      "a",
      { class: "chip", href: place.filtered({ queue: null, partition: null }), title: "Show all queues" },
      within,
      " ×",
    );
    const rows = work.items.map((item) => workRow(place, item, overview.time));
    return [
      card(
        ["Waiting work", within && clear],
        choices(place, "reason", reason, [[null, "All"], ...reasons]),
        rows.length > 0
          ? table(["Work", "Why", ">Waited"], rows)
          : empty(within || search || reason ? "Nothing that matches waits." : "Nothing waits."),
        pager(place, work),
      ),
      holds.total > 0 &&
        card(
          `Room held (${number(holds.total)})`,
          null,
          table(
            ["For", "Why", "Where", ">Starts in"],
            holds.items.map((hold) => holdRow(place, hold, overview.time)),
          ),
        ),
      running &&
        running.total > 0 &&
        card(`Running pods that match (${number(running.total)})`, null, podTable(place, running.items)),
    ];
  };
  return { data: [work, holds, running, overview.reasons, overview.time.slice(0, -2)], draw };
}

/** @param {Place} place @param {Work} work @param {string} now */
function workRow(place, { name, gang, pods, requests, first }, now) {
  const key = `${first.namespace}/${first.name}`;
  return h(
    "tr",
    { "aria-selected": place.get("pod") === key && "true" },
    h(
      "th",
      { scope: "row" },
      rowLink(place.toPod(first.namespace, first.name), key, fullName(first.namespace, name)),
      gang && badge("Gang", "info"),
      h("small", {}, [counted(pods, "pod"), size(requests), first.queue].filter(Boolean).join(" · ")),
    ),
    h("td", { class: "why" }, h("div", {}, reasonBadge(first.reason), first.message)),
    h(
      "td",
      { class: "number labelled" },
      between(first.created, now),
      first.estimatedStart && h("small", {}, `starts in ${untilStart(now, first)}`),
    ),
  );
}

/** @param {Place} place @param {Hold} hold @param {string} now */
function holdRow(place, hold, now) {
  const { kind, namespace, name, pods, requests, nodes } = hold;
  const links = nodes.slice(0, 3).map((node) => [nodeLink(place, node, `hold ${namespace}/${name}`), " "]);
  return h(
    "tr",
    {},
    h(
      "th",
      { scope: "row" },
      rowLink(place.toPod(namespace, name), `hold ${namespace}/${name}`, fullName(namespace, name)),
      h("small", {}, `${counted(pods, "pod")} · ${size(requests)}`),
    ),
    h("td", {}, badge(words(kind), "held")),
    h(
      "td",
      {},
      nodes.length > 0 ? links : "Under its limits",
      nodes.length > 3 && `and ${number(nodes.length - 3)} more`,
    ),
    h("td", { class: "number labelled" }, untilStart(now, hold) ?? "–"),
  );
}

/** @param {Place} place @param {Pod[]} pods */
export function podTable(place, pods) {
  const row = (/** @type {Pod} */ { namespace, name, state, requests }) =>
    h(
      "tr",
      {},
      h(
        "th",
        { scope: "row" },
        rowLink(place.toPod(namespace, name), `${namespace}/${name}`, fullName(namespace, name)),
        state !== "running" && badge(words(state)),
      ),
      h("td", { class: "number size" }, size(requests)),
    );
  return table(["Pod", ">Requests"], pods.map(row));
}
