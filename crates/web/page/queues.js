// The queue tree: what each queue uses, is entitled to, may have and waits for.

import { get } from "./api.js";
import { h } from "./dom.js";
import { counted, number, quantity, resourceName, words } from "./format.js";
import { badge, bar, card, empty, legend, matcher, notes, rowLink, table } from "./parts.js";
import { address } from "./place.js";
import { byInterest, mainResources } from "./resources.js";

const MOST_ROWS = 150;

/** @param {Place} asked @param {Overview} overview @returns {Promise<Loaded>} */
export async function queues(asked, overview) {
  /** @type {{partitions: PartitionShares[]}} */
  const { partitions } = await get("shares");
  const inUse = partitions.filter(
    (partition) => partitions.length === 1 || partition.nodes > 0 || partition.queues.length > 1,
  );
  const columns = inUse.map(({ name, queues }) =>
    mainResources(
      overview.partitions.filter((totals) => totals.name === name),
      queues
        .flatMap((queue) => [queue, ...queue.flavors])
        .flatMap(({ guaranteed, max }) => Object.keys({ ...guaranteed, ...max })),
    ),
  );
  const list = overview.restricted ? "jobs" : "waiting";
  const tree = (/** @type {PartitionShares} */ partition, /** @type {number} */ position) => {
    const resources = columns[position] ?? [];
    const matches = matching(partition.queues, asked.get("q"));
    const shown = busiest(matches);
    const title = inUse.length > 1 ? `Partition ${partition.name}` : "Queues";
    const key = legend([
      ["used", "Used"],
      ["waiting", "Waiting"],
      ["entitled", "Entitled"],
      ["max", "Maximum"],
    ]);
    const headings = ["Queue", ...resources.map(resourceName), ">Running", ">Waiting"];
    return card(
      title,
      key,
      shown.length > 0
        ? table(
            headings,
            shown.map((queue) => [row(partition.name, queue, resources, list), flavorRows(queue, resources)]),
          )
        : empty("No queue has that name."),
      shown.length < matches.length &&
        empty(
          `${counted(matches.length - shown.length, "less busy queue is", "less busy queues are")} not shown; search to find one.`,
        ),
    );
  };
  return { data: [partitions, columns], draw: () => inUse.map(tree) };
}

/** Those that match, with the queues above them. @param {QueueShare[]} all @param {string | null} search */
function matching(all, search) {
  const matches = matcher(search);
  const paths = new Set();
  for (const { path } of all.filter((queue) => matches(queue.path))) {
    const names = path.split(".");
    for (let depth = 1; depth <= names.length; depth++) paths.add(names.slice(0, depth).join("."));
  }
  return all.filter((queue) => paths.has(queue.path));
}

/** A parent counts its children's pods, so these are a tree too. @param {QueueShare[]} all */
function busiest(all) {
  const kept = new Set(
    all.toSorted((a, b) => b.waitingPods - a.waitingPods || b.runningPods - a.runningPods).slice(0, MOST_ROWS),
  );
  return all.filter((queue) => kept.has(queue));
}

/** @param {string} partition @param {QueueShare} queue @param {string[]} resources @param {string} list */
function row(partition, queue, resources, list) {
  const names = queue.path.split(".");
  const href = address(list, { partition, queue: queue.path });
  return h(
    "tr",
    {},
    h(
      "th",
      { scope: "row", class: "branch", "--depth": names.length - 1 },
      rowLink(href, `${partition} ${queue.path}`, names.at(-1)),
      queue.weight ? h("span", { class: "dim" }, `weight ${number(queue.weight)}`) : null,
      standing(queue),
    ),
    resources.map((name) => share(queue, name)),
    h("td", { class: "number labelled" }, number(queue.runningPods)),
    h("td", { class: `number labelled ${queue.waitingPods > 0 ? "urgent" : "dim"}` }, number(queue.waitingPods)),
  );
}

/** One for each flavor in which the queue has a figure to show. @param {QueueShare} queue @param {string[]} resources */
function flavorRows(queue, resources) {
  const depth = queue.path.split(".").length;
  const hasFigures = (/** @type {FlavorShare} */ flavor) =>
    resources.some(
      (name) => flavor.used[name] || flavor.entitled[name] || flavor.guaranteed[name] || flavor.max[name] !== undefined,
    );
  const flavorRow = (/** @type {FlavorShare} */ flavor) =>
    h(
      "tr",
      { class: "flavor" },
      h("th", { scope: "row", class: "branch dim", "--depth": depth }, `on ${flavor.name} `, borrowing(flavor)),
      resources.map((name) => share(flavor, name)),
      h("td", { colspan: 2 }),
    );
  return queue.flavors.filter(hasFigures).map(flavorRow);
}

/** @param {QueueShare} queue */
function standing(queue) {
  if (queue.state !== "open") return badge(words(queue.state), "bad");
  const used = (/** @type {string} */ name) => queue.used[name] ?? 0;
  const waits = (/** @type {string} */ name) => queue.waiting[name] ?? 0;
  const isFull = (/** @type {[string, number]} */ [name, max]) =>
    waits(name) > 0 && used(name) + waits(name) / queue.waitingPods > max;
  return [Object.entries(queue.max).some(isFull) && badge("Full", "bad"), borrowing(queue)];
}

/** @param {QueueShare | FlavorShare} figures */
function borrowing({ borrowed }) {
  const amounts = byInterest(Object.keys(borrowed)).map(
    (name) => `${quantity(name, borrowed[name] ?? 0)} ${name === "memory" ? name : resourceName(name)}`,
  );
  return amounts.length > 0 && badge(`Borrowing ${amounts.join(", ")}`, "info");
}

/** @param {QueueShare | FlavorShare} figures @param {string} name */
function share(figures, name) {
  const isQueue = "path" in figures;
  const [used, waiting, entitled, max, guaranteed, reserved] = [
    figures.used[name] ?? 0,
    isQueue ? (figures.waiting[name] ?? 0) : 0,
    figures.entitled[name],
    figures.max[name],
    figures.guaranteed[name],
    isQueue ? figures.reserved[name] : undefined,
  ];
  // An idle flavor is worth showing: it may be why work that waits gets nothing back.
  const isIdle = used + waiting === 0 && max === undefined && !reserved && !guaranteed && (isQueue || !entitled);
  if (isIdle) return h("td", { class: "share idle dim" }, "–");
  const show = (/** @type {number} */ value) => quantity(name, value);
  const terms = [entitled !== undefined && `of ${show(entitled)}`, max !== undefined && `max ${show(max)}`];
  const promises = [guaranteed ? `${show(guaranteed)} guaranteed` : "", reserved ? `${show(reserved)} reserved` : ""];
  return h(
    "td",
    { class: "share labelled" },
    h(
      "div",
      { class: "figures" },
      h("strong", {}, show(used)),
      h("span", { class: "dim" }, terms.filter(Boolean).join(" · ")),
      waiting > 0 && h("span", { class: "urgent" }, `+${show(waiting)}`),
    ),
    bar(Math.max(used + waiting, entitled ?? 0, max ?? 0), { used, waiting }, { entitled, max }),
    promises.some(Boolean) && notes(...promises),
  );
}
