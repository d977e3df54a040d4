// A plot of series over time. The pointer, or the arrow keys, read off the values.

import { h, replace, svg } from "./dom.js";
import { duration } from "./format.js";

/** @typedef {{name: string, values: (number | null)[]}} Line */
/** @typedef {{times: number[], isRelative: boolean}} Axis */
/** @typedef {{show: (value: number) => string, top?: number, base?: number, style?: "stack" | "dots"}} Options */

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [600, 230, 56, 590, 10, 206];
const TIME_STEPS = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400];
const CLOCK = new Intl.DateTimeFormat("en", { timeStyle: "short", hour12: false });
const EXACT_CLOCK = new Intl.DateTimeFormat("en", { timeStyle: "medium", hour12: false });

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

/** @param {string} title @param {Axis} axis @param {Line[]} lines @param {Options} options */
export function chart(title, axis, lines, { show, top, base = 10, style }) {
  const origin = axis.isRelative ? (axis.times[0] ?? 0) : 0;
  const times = axis.times.map((time) => time - origin);
  const [first = 0, last = 1] = [times[0], times.at(-1)];
  const heights = style === "stack" ? stacked(lines) : lines.map((line) => line.values);
  const highest = top ?? heights.flat().reduce((most, value) => Math.max(most ?? 0, value ?? 0), 1) ?? 1;
  const stride = step(highest, 4, base);
  const ceiling = Math.ceil(highest / stride) * stride;
  const x = (/** @type {number} */ time) => (LEFT + ((RIGHT - LEFT) * (time - first)) / (last - first || 1)).toFixed(1);
  const y = (/** @type {number} */ value) => (BOTTOM - ((BOTTOM - TOP) * value) / ceiling).toFixed(1);
  const when = (/** @type {number} */ time) =>
    axis.isRelative ? duration(time) : (last - first < 600 ? EXACT_CLOCK : CLOCK).format(time * 1000);

  const path = (/** @type {(number | null)[]} */ values, /** @type {number} */ position) => {
    const points = times.map((time, at) => {
      const value = values[at] ?? null;
      if (style === "dots") return value === null ? "" : `M${x(time)} ${y(value)}h0`;
      return at === 0 ? `M${x(time)} ${y(value ?? 0)}` : `H${x(time)}V${y(value ?? 0)}`;
    });
    const outline = points.join("") + (style === "stack" ? `V${BOTTOM}H${LEFT}Z` : "");
    return svg("path", { class: `series-${position % 9} ${style ?? "line"}`, d: outline });
  };
  const cursor = svg("line", { class: "cursor", y1: TOP, y2: BOTTOM });
  const plot = svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title, tabindex: 0, "data-key": title },
    multiples(0, ceiling, stride).map((value) => [
      svg("line", { class: "rule", x1: LEFT, x2: RIGHT, y1: y(value), y2: y(value) }),
      svg("text", { x: LEFT - 8, y: y(value), dy: 4, "text-anchor": "end" }, show(value)),
    ]),
    multiples(first, last, step(last - first, 7, 60)).map((time) =>
      svg("text", { x: x(time), y: HEIGHT - 6, "text-anchor": "middle" }, when(time)),
    ),
    style === "stack" ? heights.map(path).reverse() : heights.map(path),
    cursor,
  );

  const readout = h("div", { class: "legend" });
  /** @type {number | null} */
  let chosen = null;
  const choose = (/** @type {number | null} */ at) => {
    chosen = at;
    const time = at === null ? undefined : times[at];
    const figure = (/** @type {number | null | undefined} */ value) =>
      at !== null && h("strong", {}, typeof value === "number" ? show(value) : "–");
    cursor.setAttribute("transform", `translate(${time === undefined ? -10 : x(time)})`);
    replace(readout, [
      lines.map((line, position) =>
        h("span", {}, h("i", { class: `series-${position % 9}` }), line.name, figure(line.values[at ?? 0])),
      ),
      time !== undefined && h("span", { class: "dim" }, `at ${when(time)}`),
    ]);
  };
  plot.addEventListener("pointermove", (event) => {
    const box = plot.getBoundingClientRect();
    const along = (((event.clientX - box.left) * WIDTH) / box.width - LEFT) / (RIGHT - LEFT);
    choose(
      Math.max(
        0,
        times.findLastIndex((time) => time <= first + along * (last - first)),
      ),
    );
  });
  plot.addEventListener("keydown", (event) => {
    const leap =
      Math.ceil(times.length / 100) * (Number(event.key === "ArrowRight") - Number(event.key === "ArrowLeft"));
    if (leap) choose(Math.max(0, Math.min(times.length - 1, (chosen ?? times.length) + leap)));
  });
  for (const end of ["pointerleave", "blur"]) plot.addEventListener(end, () => choose(null));
  choose(null);
  return h("div", { class: "chart" }, plot, readout);
}
