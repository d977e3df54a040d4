// Numbers, times and names, for people.

import { byInterest } from "./resources.js";

const NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const SMALL_NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const DAY = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });
const MINUTE = new Intl.DateTimeFormat("en", { timeStyle: "short", hourCycle: "h23" });
const SECOND = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });
const ZONE = new Intl.DateTimeFormat("en", { timeZoneName: "short" });
const BINARY = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const BASIC = new Map([
  ["cpu", "CPU"],
  ["memory", "Memory"],
  ["ephemeral-storage", "Storage"],
  ["pods", "Pods"],
]);
const REASONS = new Map([
  ["Unschedulable", "No node"],
  ["QuotaExceeded", "Limit"],
  ["QueueUnavailable", "Queue"],
  ["WaitingForGang", "Gang"],
  ["WaitingInLine", "In line"],
  ["SchedulerError", "Error"],
  ["SchedulingGated", "Gated"],
]);

/** @param {number} value */
export function number(value) {
  return (Math.abs(value) < 1 ? SMALL_NUMBER : NUMBER).format(value);
}

/** The form of a word that goes with `count`. @param {number} count @param {string} one @param {string} many */
export function noun(count, one, many = `${one}s`) {
  return count === 1 ? one : many;
}

/** Such as `1 pod`, or `2 wait` from `waits` and `wait`. @param {number} count @param {string} one @param {string} [many] */
export function counted(count, one, many) {
  return `${number(count)} ${noun(count, one, many)}`;
}

/** @param {string} resource */
export function isInBytes(resource) {
  return resource === "memory" || resource === "ephemeral-storage" || resource.startsWith("hugepages-");
}

/** @param {string} resource @param {number} value */
export function quantity(resource, value) {
  const power = isInBytes(resource) && value >= 1 ? Math.min(Math.floor(Math.log2(value) / 10), 6) : 0;
  return number(value / 1024 ** power) + BINARY[power];
}

/** @param {string} resource */
export function resourceName(resource) {
  return BASIC.get(resource) ?? (resource === "nvidia.com/gpu" ? "GPU" : resource);
}

/** Such as `2 GPU · 8 CPU · 64Gi`. @param {Resources} resources */
export function size(resources) {
  const part = (/** @type {string} */ name) =>
    quantity(name, resources[name] ?? 0) + (name === "memory" ? "" : ` ${resourceName(name)}`);
  const names = byInterest(Object.keys(resources)).filter((name) => name !== "pods");
  return names.map(part).join(" · ") || "nothing";
}

/** @param {number} seconds */
export function duration(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  const two = (/** @type {number} */ large, /** @type {number} */ small, /** @type {string} */ units) => {
    const rest = Math.floor((whole % large) / small);
    return `${Math.floor(whole / large)}${units[0]}${rest ? ` ${rest}${units[1]}` : ""}`;
  };
  if (whole >= 86_400) return two(86_400, 3600, "dh");
  if (whole >= 3600) return two(3600, 60, "hm");
  return whole >= 60 ? two(60, 1, "ms") : `${whole}s`;
}

/** The reader's time of day. @param {number} time In milliseconds, as below. @param {boolean} hasSeconds */
export function timeOfDay(time, hasSeconds) {
  return (hasSeconds ? SECOND : MINUTE).format(time);
}

/** @param {number} time */
export function day(time) {
  return DAY.format(time);
}

/** The time of day, after the date unless that is today. @param {number} time */
export function moment(time) {
  const isToday = new Date(time).toDateString() === new Date().toDateString();
  return `${isToday ? "" : `${day(time)} `}${timeOfDay(time, true)}`;
}

/** @param {number} time */
export function timeZone(time) {
  return ZONE.formatToParts(time).find((part) => part.type === "timeZoneName")?.value ?? "local time";
}

/** @param {string} from @param {string} to */
export function between(from, to) {
  return duration((Date.parse(to) - Date.parse(from)) / 1000);
}

/**
 * How long until some work should start, if that is known.
 * @param {string} now
 * @param {{estimatedStart: string | null, estimateIsLearnt: boolean}} work
 */
export function untilStart(now, { estimatedStart, estimateIsLearnt }) {
  return estimatedStart && `${between(now, estimatedStart)}${estimateIsLearnt ? " (learnt)" : ""}`;
}

/** @param {number} part @param {number} whole */
export function percent(part, whole) {
  return whole > 0 ? Math.min(100, (100 * part) / whole) : 0;
}

/** Rounded down, so that 100% means full. @param {number} part @param {number} whole */
export function wholePercent(part, whole) {
  return `${Math.floor(percent(part, whole) + 1e-9)}%`;
}

/** @param {string | null} reason */
export function reasonName(reason) {
  return reason === null ? "New" : (REASONS.get(reason) ?? reason);
}

/** Turns `notReady` or `gang_timeout` into words. @param {string} name */
export function words(name) {
  return capital(name.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`).replaceAll("_", " "));
}

/** @param {string} text */
export function capital(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
