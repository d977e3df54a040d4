// Running work, holds, estimated starts and bookings, along one axis of time.

import { termsInWords } from "./bookings.js";
import { h } from "./dom.js";
import { counted, day, duration, percent, timeOfDay, timeZone } from "./format.js";
import { card, empty, legend } from "./parts.js";

const HOUR = 3_600_000;
/** The axis reaches at least and at most this far ahead. */
const [NEAREST, FARTHEST] = [HOUR, 14 * 24 * HOUR];
/** Of running jobs, and again of waiting ones. */
const MOST_ROWS = 8;
/** Where the present is, in percent of the axis. */
const NOW_AT = 20;

/**
 * One part of a row. With no `until` its end is not known.
 * @typedef {{kind: string, from: number, until: number | null, text: string}} Span
 */

/**
 * @param {string} time
 * @param {Page<Job>} running Those that end first come first.
 * @param {Page<Job>} waiting
 * @param {Booking[]} bookings
 * @param {(job: Job) => Child} title
 */
export function timeline(time, running, waiting, bookings, title) {
  const now = Date.parse(time);
  const hasSpans = (/** @type {Job} */ job) => !job.service && spansOf(job, now).length > 0;
  const shown = [running, waiting].flatMap((page) => page.items.filter(hasSpans).slice(0, MOST_ROWS));
  const isNear = (/** @type {Booking} */ { terms }) =>
    terms.phase !== "over" && Date.parse(terms.from) < now + FARTHEST;
  const rows = [
    ...shown.map((job) => ({ label: title(job), spans: spansOf(job, now) })),
    ...bookings.filter(isNear).map(({ terms }) => ({ label: terms.name, spans: [booked(terms)] })),
  ];
  if (rows.length === 0) return null;

  const latest = Math.max(...rows.flatMap((row) => row.spans).map((span) => span.until ?? span.from));
  const ahead = Math.min(FARTHEST, Math.max(NEAREST, (latest - now) * 1.1));
  const length = (ahead * 100) / (100 - NOW_AT);
  const at = (/** @type {number} */ moment) => Math.max(0, percent(moment - (now + ahead - length), length));
  const bar = (/** @type {Span} */ { kind, from, until, text }) =>
    h("i", {
      class: until === null ? `${kind} open` : kind,
      role: "img",
      "aria-label": text,
      title: text,
      "--at": `${at(from)}%`,
      "--size": `${(until === null ? 100 : at(until)) - at(from)}%`,
    });
  const clock = (/** @type {number} */ moment) =>
    `${ahead > 12 * HOUR ? `${day(moment)} ` : ""}${timeOfDay(moment, false)}`;
  const tick = (/** @type {number} */ moment, /** @type {string} */ text) =>
    h("span", { "--at": `${at(moment)}%` }, text);
  const unshown = running.total + waiting.total - shown.length;
  return card(
    "Timeline",
    legend([
      ["used", "Running"],
      ["held", "Room held"],
      ["waiting", "Estimated run"],
      ["booked", "Booking"],
    ]),
    h(
      "div",
      { class: "timeline", "--now": `${NOW_AT}%` },
      h("small", {}, timeZone(now)),
      h(
        "div",
        { class: "axis" },
        tick(now, "now"),
        [0.4, 0.8].map((part) => tick(now + ahead * part, clock(now + ahead * part))),
      ),
      rows.map(({ label, spans }) => [
        h("div", { class: "name" }, label),
        h("div", { class: "track" }, spans.map(bar)),
      ]),
    ),
    unshown > 0 && empty(`${counted(unshown, "more job is", "more jobs are")} only in the list.`),
  );
}

/** @param {Job} job @param {number} now @returns {Span[]} */
function spansOf({ started, hold, estimatedStart, estimatedEnd, waitingPods }, now) {
  const [start, end] = [estimatedStart, estimatedEnd].map((time) => (time ? Date.parse(time) : null));
  const after = (/** @type {number} */ time) => duration((time - now) / 1000);
  const ending = end ? `ends in ${after(end)}` : "its end is not known";
  /** @type {Span[]} */
  const spans = [];
  if (started) spans.push({ kind: "used", from: Date.parse(started), until: end ?? null, text: `Running; ${ending}` });
  if (hold && hold !== "steering") spans.push({ kind: "held", from: now, until: start ?? null, text: "Room is held" });
  if (start && waitingPods > 0) {
    spans.push({ kind: "waiting", from: start, until: end ?? null, text: `Starts in ${after(start)}; ${ending}` });
  }
  return spans;
}

/** @param {BookingTerms} terms @returns {Span} */
function booked(terms) {
  return { kind: "booked", from: Date.parse(terms.from), until: Date.parse(terms.until), text: termsInWords(terms) };
}
