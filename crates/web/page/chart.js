// A plot of series over time. The pointer, or the arrow keys, read off the values.

import { h, replace, svg } from "./dom.js";
import { day, moment, timeOfDay } from "./format.js";

/** @typedef {{name: string, values: (number | null)[], colour?: number}} Line */
/**
 * @typedef {object} Options
 * @property {(value: number) => string} show
 * @property {number} [top] The end of the scale, if it is fixed.
 * @property {number} [base] That of the scale's round numbers: 2, 10, or 60 for seconds.
 * @property {boolean} [isWhole] Whether values have no fractions.
 * @property {"stack" | "dots"} [style]
 */

const [HEIGHT, LEFT, TOP, BOTTOM] = [230, 56, 10, 206];
const SECONDS_PER_DAY = 86_400;
const TIME_STEPS = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, SECONDS_PER_DAY];
const COLOURS = 9;

/** The time that is being read off each plot, by its title. It outlasts a redraw. @type {Map<string, number>} */
const readings = new Map();

/** A plot is then drawn with fewer units, so that its text stays legible. */
export function isNarrow() {
  return innerWidth < 600;
}

/** A round step that divides `span` into at most `parts`. @param {number} span @param {number} parts @param {number} base */
function step(span, parts, base) {
  const least = Math.max(span, 1) / parts;
  if (base === 2) return 2 ** Math.ceil(Math.log2(least));
  if (base === 60) return TIME_STEPS.find((step) => step >= least) ?? 86_400 * Math.ceil(least / 86_400);
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 2.5, 5].find((factor) => factor * power >= least) ?? 10);
}

/** @param {number} from @param {number} to @param {number} stride */
function multiples(from, to, stride) {
  const first = Math.ceil(from / stride);
  return Array.from({ length: Math.floor(to / stride) - first + 1 }, (_, count) => (first + count) * stride);
}

/** Each line on top of those before it. @param {Line[]} lines */
function stacked(lines) {
  /** @type {number[]} */
  let floor = [];
  return lines.map(({ values }) => {
    floor = values.map((value, at) => (value ?? 0) + (floor[at] ?? 0));
    return floor;
  });
}

/** Round times of the reader's day, each with its label. @param {number} first @param {number} last @param {number} most */
function ticks(first, last, most) {
  const [stride, shift] = [step(last - first, most, 60), -60 * new Date(last * 1000).getTimezoneOffset()];
  return multiples(first + shift, last + shift, stride).map((local) => {
    const time = local - shift;
    return { time, label: local % SECONDS_PER_DAY === 0 ? day(time * 1000) : timeOfDay(time * 1000, stride < 60) };
  });
}

/** @param {string} title @param {number[]} times Unix times. @param {Line[]} lines @param {Options} options */
export function chart(title, times, lines, { show, top, base = 10, isWhole, style }) {
  const width = isNarrow() ? 340 : 600;
  const right = width - 24;
  const [first = 0, last = 1] = [times[0], times.at(-1)];
  const heights = style === "stack" ? stacked(lines) : lines.map((line) => line.values);
  const highest = top ?? heights.flat().reduce((most, value) => Math.max(most ?? 0, value ?? 0), 1) ?? 1;
  const stride = isWhole ? Math.ceil(step(highest, 4, base)) : step(highest, 4, base);
  const ceiling = Math.ceil(highest / stride) * stride;
  const x = (/** @type {number} */ time) => (LEFT + ((right - LEFT) * (time - first)) / (last - first || 1)).toFixed(1);
  const y = (/** @type {number} */ value) => (BOTTOM - ((BOTTOM - TOP) * value) / ceiling).toFixed(1);
  const series = (/** @type {number} */ position) => `series-${lines[position]?.colour ?? position % COLOURS}`;

  const path = (/** @type {(number | null)[]} */ values, /** @type {number} */ position) => {
    const points = times.map((time, at) => {
      const value = values[at] ?? null;
      if (style === "dots") return value === null ? "" : `M${x(time)} ${y(value)}h0`;
      return at === 0 ? `M${x(time)} ${y(value ?? 0)}` : `H${x(time)}V${y(value ?? 0)}`;
    });
    const outline = points.join("") + (style === "stack" ? `V${BOTTOM}H${LEFT}Z` : "");
    return svg("path", { class: `${series(position)} ${style ?? "line"}`, d: outline });
  };
  const cursor = svg("line", { class: "cursor", y1: TOP, y2: BOTTOM });
  const plot = svg(
    "svg",
    { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": title, tabindex: 0, "data-key": title },
    multiples(0, ceiling, stride).map((value) => [
      svg("line", { class: "rule", x1: LEFT, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { x: LEFT - 8, y: y(value), dy: 4, "text-anchor": "end" }, show(value)),
    ]),
    ticks(first, last, isNarrow() ? 4 : 7).map(({ time, label }) =>
      svg("text", { class: "tick", x: x(time), y: HEIGHT - 6, "text-anchor": "middle" }, label),
    ),
    style === "stack" ? heights.map(path).reverse() : heights.map(path),
    cursor,
  );

  // Between dots there is nothing to read.
  const hasPoint = (/** @type {number} */ at) => style !== "dots" || lines.some((line) => line.values[at] !== null);
  const points = times.map((time, at) => ({ time, at })).filter(({ at }) => hasPoint(at));
  const nearest = (/** @type {number} */ wanted) =>
    points.toSorted((a, b) => Math.abs(a.time - wanted) - Math.abs(b.time - wanted))[0];
  const readout = h("div", { class: "legend", "aria-live": "polite" });
  /** @type {{time: number, at: number} | undefined} */
  let chosen;
  const choose = (/** @type {typeof chosen} */ point) => {
    chosen = point;
    if (point) readings.set(title, point.time);
    else readings.delete(title);
    const figure = (/** @type {Line} */ { values }) => {
      const value = point && values[point.at];
      return point && [" ", h("strong", {}, typeof value === "number" ? show(value) : "–")];
    };
    cursor.setAttribute("transform", `translate(${point ? x(point.time) : -10})`);
    replace(readout, [
      lines.map((line, position) =>
        h("span", {}, h("i", { class: series(position) }), h("span", { class: "name" }, line.name), figure(line)),
      ),
      h("span", { class: "when" }, point && `at ${moment(point.time * 1000)}`),
    ]);
  };
  const follow = (/** @type {MouseEvent} */ event) => {
    const box = plot.getBoundingClientRect();
    const along = (((event.clientX - box.left) * width) / box.width - LEFT) / (right - LEFT);
    choose(nearest(first + along * (last - first)));
  };
  /** @type {GlobalEventHandlers} */
  const target = plot;
  target.addEventListener("pointermove", follow);
  target.addEventListener("pointerdown", follow);
  target.addEventListener("keydown", ({ key }) => {
    const leap = Math.ceil(points.length / 100) * (Number(key === "ArrowRight") - Number(key === "ArrowLeft"));
    const position = chosen ? points.indexOf(chosen) : points.length;
    if (leap) choose(points[Math.max(0, Math.min(points.length - 1, position + leap))]);
  });
  // A finger leaves as soon as it is lifted, and a plot that is being replaced loses the focus. Neither ends a reading.
  target.addEventListener("pointerleave", ({ pointerType }) => pointerType === "touch" || choose(undefined));
  target.addEventListener("blur", () => queueMicrotask(() => plot.isConnected && choose(undefined)));
  const reading = readings.get(title);
  choose(reading === undefined ? undefined : nearest(reading));
  return h("div", { class: "chart" }, plot, readout);
}
