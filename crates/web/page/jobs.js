// The jobs that wait or run, as a timeline and as a list.

import { get, getPage } from "./api.js";
import { h } from "./dom.js";
import { between, counted, number, size, words } from "./format.js";
import { badge, card, choices, empty, fullName, pager, reasonBadge, rowLink, table } from "./parts.js";
import { timeline } from "./timeline.js";

const FILTERS = ["namespace", "queue", "user", "partition"];
const STATES = new Map([
  ["waiting", "warn"],
  ["partial", "warn"],
  ["running", "good"],
]);
/** The timeline picks from this many jobs of each state. */
const LOOKED_AT = 100;

/** @param {Place} asked @param {Overview} overview @returns {Promise<Loaded>} */
export async function jobs(asked, { time, restricted }) {
  const scope = { search: asked.get("q"), ...Object.fromEntries(FILTERS.map((name) => [name, asked.get(name)])) };
  /** @type {[Page<Job>, Page<Job>, Page<Job>, Page<Booking>]} */
  const [listed, waiting, running, bookings] = await Promise.all([
    getPage("jobs", { ...scope, state: asked.get("state") }, asked.get("offset")),
    get("jobs", { ...scope, state: "waiting", limit: LOOKED_AT }),
    get("jobs", { ...scope, state: "running", limit: LOOKED_AT }),
    get("bookings"),
  ]);
  const draw = (/** @type {Place} */ place) => {
    const title = (/** @type {Job} */ job, /** @type {string} */ key) => {
      const name = fullName(job.namespace, job.name);
      // An explanation names other teams' work.
      return restricted
        ? name
        : rowLink(place.toPod(job.namespace, job.pod), `${key} ${job.namespace}/${job.name}`, name);
    };
    const chip = (/** @type {string} */ name) =>
      place.get(name) &&
      h("a", { class: "chip", href: place.filtered({ [name]: null }) }, `${name} ${place.get(name)} ×`);
    const isFiltered = ["q", "state", ...FILTERS].some((name) => place.get(name));
    const rows = listed.items.map((job) => row(place, job, title(job, "job"), time));
    return [
      timeline(time, running, waiting, bookings.items, (job) => title(job, "timeline")),
      card(
        [restricted ? "Jobs in your namespaces" : "Jobs", FILTERS.map(chip)],
        choices(place, "state", place.get("state"), [
          [null, "All"],
          ["waiting", "Waiting"],
          ["running", "Running"],
        ]),
        rows.length > 0
          ? table(["Job", "State", ">In line", ">Estimate"], rows)
          : empty(isFiltered ? "No job matches." : "No job waits or runs."),
        pager(place, listed),
      ),
    ];
  };
  return { data: [listed, waiting, running, bookings, restricted, time.slice(0, -2)], draw };
}

/** @param {Place} place @param {Job} job @param {Child} title @param {string} now */
function row(place, job, title, now) {
  const { namespace, name, queue, user, state, runningPods, waitingPods, hold } = job;
  const filter = (/** @type {string} */ key, /** @type {string | null} */ value) =>
    value && [
      " · ",
      h("a", { href: place.filtered({ [key]: value }), "data-key": `${namespace}/${name} ${key}` }, value),
    ];
  const pods = state === "partial" ? `${number(runningPods)} of ` : "";
  return h(
    "tr",
    { class: "job", "aria-selected": place.get("pod") === `${namespace}/${job.pod}` && "true" },
    h(
      "th",
      { scope: "row" },
      title,
      job.kind === "gang" && badge("Gang", "info"),
      job.service && badge("Service"),
      h(
        "small",
        {},
        state !== "leaving" && `${pods}${counted(runningPods + waitingPods, "pod")} · `,
        size(job.requests),
        filter("queue", queue),
        filter("user", user),
      ),
    ),
    h(
      "td",
      { class: "why" },
      h(
        "div",
        {},
        badge(words(state), STATES.get(state)),
        waitingPods > 0 && reasonBadge(job.reason),
        hold && badge(words(hold), "held"),
        job.message,
      ),
    ),
    h("td", { class: "number labelled" }, job.place && `${number(job.place.number)} of ${number(job.place.of)}`),
    h("td", { class: "number" }, times(job, now)),
  );
}

/** @param {Job} job @param {string} now */
function times({ kind, waitingPods, created, started, estimatedStart, estimatedEnd, estimateIsLearnt }, now) {
  // A Job may have more pods to come.
  const ending = kind === "workload" ? "pods end" : "ends";
  const [verb, estimate] = waitingPods > 0 ? ["starts", estimatedStart] : [ending, estimatedEnd];
  const past = started ? `has run ${between(started, now)}` : `has waited ${between(created, now)}`;
  return [
    estimate && `${verb} in ${between(now, estimate)}${estimateIsLearnt ? " (learnt)" : ""}`,
    h("small", {}, past),
  ];
}
