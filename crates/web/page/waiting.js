// The work that waits, and the room that is held for it.

import { get } from "./api.js";
import { h } from "./dom.js";
import { between, counted, number, reasonName, size, untilStart, words } from "./format.js";
import { badge, card, choices, empty, fullName, PAGE_SIZE, pager, rowLink, table } from "./parts.js";

/** @typedef {import("./place.js").Place} Place */

const TONES = new Map([
  ["Unschedulable", "warn"],
  ["QuotaExceeded", "bad"],
  ["QueueUnavailable", "bad"],
  ["Unsupported", "bad"],
  ["SchedulerError", "bad"],
]);

/** @param {Place} place @param {Overview} overview @returns {Promise<Loaded>} */
export async function waiting(place, overview) {
  const [queue, search, reason] = [place.get("queue"), place.get("q"), place.get("reason")];
  const scope = { queue, search, partition: place.get("partition") };
  /** @type {[Page<Work>, Page<Hold>, Page<Pod> | null]} */
  const [work, holds, running] = await Promise.all([
    get("waiting", { ...scope, state: reason, offset: place.get("offset"), limit: PAGE_SIZE }),
    get("holds", { ...scope, limit: 10 }),
    search ? get("pods", { ...scope, state: "running", limit: 10 }) : null,
  ]);
  const draw = () => {
    /** @type {[string, Child][]} */
    const reasons = overview.reasons.map((entry) => [entry.reason, reasonName(entry.reason)]);
    const clear = h(
      "a",
      { class: "chip", href: place.filtered({ queue: null, partition: null }), title: "Show all queues" },
      queue,
      " ×",
    );
    const rows = work.items.map((item) => workRow(place, item, overview.time));
    return [
      card(
        ["Waiting work", queue && clear],
        choices(place, "reason", reason, [[null, "All"], ...reasons]),
        rows.length > 0
          ? table(["Work", "Why", ">Waited"], rows)
          : empty(queue || search || reason ? "Nothing that matches waits." : "Nothing waits."),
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
    h(
      "td",
      { class: "why" },
      h("div", {}, badge(reasonName(first.reason), TONES.get(first.reason ?? "")), first.message),
    ),
    h(
      "td",
      { class: "number" },
      between(first.created, now),
      first.estimatedStart && h("small", {}, `starts in ${untilStart(now, first)}`),
    ),
  );
}

/** @param {Place} place @param {Hold} hold @param {string} now */
function holdRow(place, hold, now) {
  const { kind, namespace, name, pods, requests, nodes } = hold;
  const links = nodes.slice(0, 3).map((node) => [h("a", { href: place.toNode(node) }, node), " "]);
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
    h("td", { class: "number" }, untilStart(now, hold) ?? "–"),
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
      h("td", { class: "number" }, size(requests)),
    );
  return table(["Pod", ">Requests"], pods.map(row));
}
