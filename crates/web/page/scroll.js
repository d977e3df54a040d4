// The scroll position. The browser cannot restore it, because a view is still empty when the address changes.

import { byId, identity } from "./dom.js";

const KEY = "bayplan-scroll";
const MOST_KEPT = 100;

/** By the id that each entry of the browser's history has as its state. @type {Map<number, number>} */
const positions = new Map(JSON.parse(sessionStorage.getItem(KEY) ?? "[]"));
let entry = currentEntry();
/** Where to scroll once the view has its data. @type {number | "selection" | null} */
let target = positions.get(entry) ?? "selection";

history.scrollRestoration = "manual";
addEventListener("pagehide", () => {
  remember();
  sessionStorage.setItem(KEY, JSON.stringify([...positions].slice(-MOST_KEPT)));
});

/** @returns {number} */
function currentEntry() {
  if (history.state === null) history.replaceState(Math.random(), "");
  return history.state;
}

function remember() {
  positions.set(entry, typeof target === "number" ? target : scrollY);
}

/** The address has changed, and nothing has been drawn for it yet. @param {boolean} startsAtTop If it is a new one. */
export function enterAddress(startsAtTop) {
  remember();
  entry = currentEntry();
  target = positions.get(entry) ?? null;
  if (target === null && startsAtTop) scrollTo(0, 0);
}

/** The view shows what the address asks for. */
export function restoreScroll() {
  if (target === "selection") {
    byId("view").querySelector(".cell[aria-current], tr[aria-selected]")?.scrollIntoView({ block: "nearest" });
  } else if (target !== null) {
    scrollTo(0, target);
  }
  target = null;
}

/**
 * Keeps one link of the view at its height in the window, while `reflow` changes the view's width.
 * @param {string | null} key That of the link, if it is in sight. Else the first in sight is kept.
 * @param {() => void} reflow It may draw the view again, with the same links.
 */
export function keepInPlace(key, reflow) {
  const links = () => [...byId("view").querySelectorAll("a")];
  const top = (/** @type {Element} */ link) => link.getBoundingClientRect().top;
  const isInSight = (/** @type {Element} */ link) => top(link) >= 0 && top(link) < innerHeight;
  const before = links();
  const chosen = before.find((link) => identity(link) === key && isInSight(link));
  const anchor = chosen ?? (scrollY > 0 ? before.find(isInSight) : undefined);
  const height = anchor && top(anchor);
  reflow();
  const heir = anchor && links()[before.indexOf(anchor)];
  if (heir && height !== undefined) scrollBy(0, top(heir) - height);
}
