// The keyboard.

import { byId } from "./dom.js";
import { isPanelModal, wrapFocus } from "./panel.js";
import { address, Place } from "./place.js";
import { VIEWS } from "./views.js";

const search = /** @type {HTMLInputElement} */ (byId("search"));

/** @param {KeyboardEvent} event */
export function takeKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const { key, target } = event;
  const [view, place] = [[...VIEWS.keys()][Number(key) - 1], new Place(location.hash)];
  const isInField = target instanceof HTMLInputElement || target instanceof HTMLSelectElement;
  if (target === search && key === "Escape") {
    // Browsers differ in whether this key clears the box, and in whether they then say so.
    event.preventDefault();
    search.value = "";
    search.dispatchEvent(new Event("input"));
    search.blur();
  } else if (isInField && !(target === search && key === "ArrowDown")) {
    if (key === "Escape") target.blur();
  } else if (key === "Tab") {
    if (isPanelModal()) wrapFocus(event);
  } else if (key === "/") {
    event.preventDefault();
    search.focus();
  } else if (key === "Escape") {
    if (place.panelTitle) location.hash = place.withoutPanel();
  } else if (view) {
    location.hash = address(view);
  } else {
    move(event);
  }
}

/** Moves the focus through the rows of a list, or the cells of the map. @param {KeyboardEvent} event */
function move(event) {
  const from = document.activeElement;
  const region = from?.closest("#detail") ?? byId("view");
  const stops = /** @type {HTMLElement[]} */ ([...region.querySelectorAll("a.stop, a.cell")]);
  const isCell = from instanceof HTMLElement && from.classList.contains("cell");
  const neighbours = isCell
    ? stops.filter((stop) => stop.parentElement === from.parentElement && stop.offsetTop === from.offsetTop)
    : [from];
  const across = Number(isCell);
  const leap = { ArrowDown: neighbours.length, ArrowUp: -neighbours.length, ArrowRight: across, ArrowLeft: -across }[
    event.key
  ];
  if (!leap || stops.length === 0) return;
  const position = stops.indexOf(/** @type {HTMLElement} */ (from));
  stops[position < 0 ? 0 : Math.max(0, Math.min(stops.length - 1, position + leap))]?.focus();
  event.preventDefault();
}
