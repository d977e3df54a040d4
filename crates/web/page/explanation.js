// One pod's explanation, in the side panel.

import { get } from "./api.js";
import { h } from "./dom.js";
import { between, capital, counted, noun, number, quantity, resourceName, size, untilStart, words } from "./format.js";
import { badge, bar, legend, reasonBadge, table } from "./parts.js";
import { address } from "./place.js";
import { byInterest } from "./resources.js";

/** @type {Map<string, [string, string]>} */
const CAUSES = new Map([
  ["running", ["It runs", "good"]],
  ["evicted", ["It has been evicted", "bad"]],
  ["starting", ["It is starting", "good"]],
  ["placeable", ["It is next", "good"]],
  ["placeInLine", ["Other work goes first", "info"]],
  ["gate", ["A gate holds it", "info"]],
  ["unsupported", ["It cannot be honoured", "bad"]],
  ["queue", ["Its queue does not take it", "bad"]],
  ["gang", ["Its gang is not ready", "info"]],
  ["limit", ["A limit holds it", "bad"]],
  ["heldRoom", ["The room is held for other work", "held"]],
  ["evictions", ["Room is being made", "good"]],
  ["nodes", ["No node takes it", "warn"]],
  ["setback", ["Its last attempt failed", "bad"]],
]);

/** @param {string} subject @returns {Promise<Loaded>} */
export async function explanation(subject) {
  const [namespace = "", ...name] = subject.split("/");
  /** @type {Explanation} */
  const answer = await get(`explain/${encodeURIComponent(namespace)}/${encodeURIComponent(name.join("/"))}`);
  return { data: { ...answer, time: answer.time.slice(0, -2) }, draw: (place) => draw(place, answer) };
}

/** @param {string} title @param {Child[]} content */
export function section(title, ...content) {
  return h("section", {}, h("h3", {}, title), content);
}

/** @param {Place} place @param {Explanation} answer */
function draw(place, answer) {
  const [headline, tone] = CAUSES.get(answer.cause) ?? [words(answer.cause), "plain"];
  const facts = [
    [
      "Queue",
      answer.queue &&
        h("a", { href: address("waiting", { partition: answer.partition, queue: answer.queue }) }, answer.queue),
    ],
    ["Requests", size(answer.requests)],
    ["Priority", answer.priority !== 0 && number(answer.priority)],
    ["Gang", answer.gang],
    [
      "Its pods",
      answer.siblings &&
        `${counted(answer.siblings.waiting, "waits", "wait")}, ${counted(answer.siblings.running, "has", "have")} a node`,
    ],
    ["Node", answer.node && h("a", { href: place.toNode(answer.node) }, answer.node)],
    ["Age", between(answer.created, answer.time)],
    ["In line", answer.ahead > 0 && `behind ${counted(answer.ahead, "pod")}`],
    ["Should start", answer.estimatedStart && `in ${untilStart(answer.time, answer)}`],
  ];
  return [
    h("h2", {}, h("span", { class: "dim" }, `${answer.namespace}/`), answer.pod),
    h(
      "div",
      { class: `verdict ${tone}` },
      h("strong", {}, headline),
      h("p", {}, answer.reason && reasonBadge(answer.reason), answer.message),
      answer.limit && limit(answer.limit),
    ),
    h(
      "dl",
      {},
      facts.map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, value)]),
    ),
    answer.eviction && eviction(place, answer, answer.eviction),
    answer.remedies.length > 0 &&
      section("What would let it start", h("ol", { class: "remedies" }, answer.remedies.map(remedy))),
    answer.partial && h("p", { class: "dim" }, "The search for changes was cut short."),
    answer.filters.length > 0 &&
      section(
        `What rules out its ${counted(answer.nodes, "node")}`,
        answer.filters.map((each) => filter(each, answer.nodes)),
      ),
    answer.nearestMiss && nearestMiss(place, answer.nearestMiss),
    answer.preemption.length > 0 &&
      section(
        "Why it evicts nothing",
        h(
          "ul",
          {},
          answer.preemption.map((text) => h("li", {}, text)),
        ),
      ),
    shares(answer),
    answer.ranking.length > 0 &&
      section(
        answer.cause === "running" ? "Best nodes, were it placed now" : "Best nodes",
        ranking(place, answer.ranking),
      ),
  ];
}

/** @param {Place} place @param {Explanation} answer @param {Eviction} eviction */
function eviction(place, answer, { time, pod, node, preemptor, message }) {
  const who = answer.cause === "evicted" && pod === answer.pod ? "It" : `An earlier pod, ${pod},`;
  const [namespace = "", name = ""] = preemptor?.split("/") ?? [];
  return section(
    "Eviction",
    h("p", {}, `${who} was evicted from ${node} ${between(time, answer.time)} ago. ${message}`),
    preemptor && h("p", {}, "Its place went to ", h("a", { href: place.toPod(namespace, name) }, preemptor), "."),
  );
}

/** @param {LimitStanding} standing */
function limit({ resource, limit, used, held, requested }) {
  const show = (/** @type {number} */ value) => quantity(resource ?? "", value);
  /** @type {[string, string][]} */
  const items = [
    ["used", `${show(used)} used`],
    ["held", `${show(held)} held`],
    ["waiting", `${show(requested)} asked for`],
    ["max", `${show(limit)} ${resource ? resourceName(resource) : noun(limit, "application")} at most`],
  ];
  return [
    bar(used + held + requested, { used, held, waiting: requested }, { max: limit }),
    legend(items.filter(([name]) => name !== "held" || held > 0)),
  ];
}

/** Its queue's figures, in the resources that it requests. @param {Explanation} answer */
function shares({ shares, requests }) {
  const settings = /** @type {const} */ (["entitled", "guaranteed", "reserved", "max"]);
  const row = (/** @type {string} */ name, /** @type {ShareStanding} */ { flavor, ...figures }) =>
    h(
      "tr",
      {},
      flavor === null
        ? h("td", {}, resourceName(name))
        : h("td", { class: "branch dim", "--depth": 1 }, `on ${flavor}`),
      [figures.used[name] ?? 0, ...settings.map((key) => figures[key][name])].map((value) =>
        h("td", { class: "number" }, value === undefined ? "–" : quantity(name, value)),
      ),
    );
  const rows = byInterest(Object.keys(requests)).flatMap((name) =>
    shares
      .filter(({ flavor, used, entitled, max }) => flavor === null || used[name] || entitled[name] || name in max)
      .map((standing) => row(name, standing)),
  );
  const headings = ["", ">Used", ">Entitled", ">Guaranteed", ">Reserved", ">Max"];
  return rows.length > 0 && section("Its queue's share", table(headings, rows));
}

/** @param {Suggestion} remedy */
function remedy({ changes, node, after, contested }) {
  const promise = `It then starts${node ? ` on ${node}` : ""}${after > 0 ? `, after ${counted(after, "pod")} ahead of it` : ""}.`;
  return h(
    "li",
    {},
    h("strong", {}, capital(changes.map((change) => change.text).join(", and "))),
    h("small", {}, contested ? "It then fits, but other waiting work may take the room first." : promise),
  );
}

/** @param {Filter} filter @param {number} all */
function filter({ plugin, nodes, reasons }, all) {
  return h(
    "div",
    { class: "filter" },
    h("div", { class: "figures" }, h("strong", { class: "name" }, plugin ?? "Scheduler"), h("span", {}, number(nodes))),
    bar(all, { ruled: nodes }),
    h("small", {}, reasons.map((entry) => `${number(entry.count)} ${entry.reason}`).join(" · ")),
  );
}

/** @param {Place} place @param {NearMiss} miss */
function nearestMiss(place, { node, objections, lacks }) {
  return section(
    "Nearest miss",
    h(
      "p",
      {},
      h("a", { href: place.toNode(node) }, node),
      Object.keys(lacks).some((name) => name !== "pods") && ` lacks ${size(lacks)}`,
    ),
    objections.map((objection) => h("small", {}, badge(objection.plugin), objection.reason)),
  );
}

/** @param {Place} place @param {ScoredNode[]} nodes */
function ranking(place, nodes) {
  const shown = nodes.slice(0, 3);
  const cells = (/** @type {(node: ScoredNode) => Child} */ show) =>
    shown.map((node) => h("td", { class: "number" }, show(node)));
  const score = (/** @type {{plugin: string}} */ { plugin }, /** @type {number} */ position) =>
    h(
      "tr",
      {},
      h("td", {}, plugin),
      cells((node) => node.scores[position]?.points),
    );
  return table(
    [],
    [
      h(
        "tr",
        {},
        h("td"),
        cells((scored) => h("a", { href: place.toNode(scored.node) }, scored.node)),
      ),
      shown[0]?.scores.map(score),
      h(
        "tr",
        {},
        h("th", { scope: "row" }, "Total"),
        cells((node) => h("strong", {}, node.total)),
      ),
    ],
  );
}
