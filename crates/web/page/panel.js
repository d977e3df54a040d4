// The side panel: what it shows, and where the focus is while it opens, stays and closes.

import { byId, focusOn, h, identity } from "./dom.js";
import { explanation } from "./explanation.js";
import { node } from "./node.js";
import { empty } from "./parts.js";

/** At this width, which the style sheet also has, the panel lies over the page. */
const NARROW = matchMedia("(width < 1000px)");

const [panel, view] = [byId("detail"), byId("view")];
/** The link of the view that was last followed. @type {string | null} */
let opener = null;
let shownSubject = "";

/** @param {Place} asked @returns {Promise<Loaded | null>} */
export async function loadPanel(asked) {
  const [pod, name] = [asked.get("pod"), asked.get("node")];
  return pod ? explanation(pod) : name ? node(name) : null;
}

/** @param {Place} place @param {string} text */
export function panelPlaceholder(place, text) {
  return place.panelTitle && [h("h2", {}, place.panelTitle), empty(text)];
}

export function panelOpener() {
  return opener;
}

export function isPanelModal() {
  return !panel.hidden && NARROW.matches;
}

/** Opens or closes the panel, as the address says. @param {Place} place */
export function showPanel(place) {
  const wasOpen = !panel.hidden;
  panel.hidden = !place.panelTitle;
  byId("close").setAttribute("href", place.withoutPanel());
  for (const behind of document.querySelectorAll("header, main")) behind.toggleAttribute("inert", isPanelModal());
  if (shownSubject !== place.panelSubject) panel.scrollTop = 0;
  shownSubject = place.panelSubject;

  const focused = document.activeElement;
  if (panel.hidden) {
    if (wasOpen) focusOn(view, opener);
  } else if (!wasOpen || (isPanelModal() && !focused?.closest("#detail, #problem"))) {
    panel.focus({ preventScroll: true });
  }
}

/** Keeps Tab within a panel that covers the page, and the notice. @param {KeyboardEvent} event */
export function wrapFocus(event) {
  const all = /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("#detail a, #problem button"));
  const stops = [...all].filter((stop) => stop.checkVisibility());
  const [edge, other] = event.shiftKey ? [stops[0], stops.at(-1)] : [stops.at(-1), stops[0]];
  if (document.activeElement !== edge && !(event.shiftKey && document.activeElement === panel)) return;
  event.preventDefault();
  other?.focus();
}

/** @param {() => void} redraw Is called when the panel starts or stops covering the page. */
export function watchPanel(redraw) {
  NARROW.addEventListener("change", redraw);
  view.addEventListener("click", (event) => {
    if (event.target instanceof Element) opener = identity(event.target.closest("a")) ?? opener;
  });
}
