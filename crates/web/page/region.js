// One part of the page that shows fetched data. It shows only what the address asks for, and dims what is old.

import { replace } from "./dom.js";

/** Selected text keeps newer data out for this many milliseconds, which is time to copy it. */
const LONGEST_HOLD = 15_000;

export class Region {
  #element;
  #subjectOf;
  #placeholder;
  /** The latest answer. @type {{asked: Place, source: string, draw: Loaded["draw"]} | null} */
  #latest = null;
  /** What the element has in it: an answer's source, or else a placeholder's text. */
  #drawn = { address: "", source: "", isData: false };
  /** @type {number | null} */
  #heldSince = null;

  /**
   * @param {HTMLElement} element
   * @param {(place: Place) => string} subjectOf The part of the address that its data depends on.
   * @param {(place: Place, text: string) => Child} placeholder What it shows while it has no data.
   */
  constructor(element, subjectOf, placeholder = () => null) {
    this.#element = element;
    this.#subjectOf = subjectOf;
    this.#placeholder = placeholder;
  }

  /** Whether selected text keeps it from showing the latest answer. */
  get isHeld() {
    return this.#heldSince !== null;
  }

  /** Whether it has the data for `place`. @param {Place} place */
  has(place) {
    return this.#latest !== null && this.#subjectOf(this.#latest.asked) === this.#subjectOf(place);
  }

  /** @param {Place} asked @param {Loaded | null | undefined} loaded */
  accept(asked, loaded) {
    this.#latest = loaded ? { asked, source: JSON.stringify(loaded.data), draw: loaded.draw } : null;
  }

  /** @param {Place} place @param {import("./freshness.js").Status} status */
  show(place, status) {
    if (status.data === "none") this.#latest = null;
    const [latest, isCurrent, address] = [this.#latest, status.data === "current", place.with({})];
    // While only a filter has changed, the former list stays until the new one comes, so that typing does not flicker.
    const isAwaited = isCurrent && latest !== null && !this.has(place) && latest.asked.differsInFiltersFrom(place);
    const heldSince = this.#heldSince ?? Date.now();
    this.#heldSince = null;
    if (latest && this.has(place)) {
      const isUpdate = this.#drawn.isData && this.#drawn.address === address && this.#drawn.source !== latest.source;
      if (isUpdate && this.#hasSelection()) {
        if (Date.now() - heldSince < LONGEST_HOLD) this.#heldSince = heldSince;
        else getSelection()?.removeAllRanges();
      }
      if (!this.isHeld) this.#draw({ address, source: latest.source, isData: true }, () => latest.draw(place));
    } else if (!isAwaited) {
      const text = isCurrent ? "Loading…" : (status.notice ?? "Sign in to see this.");
      this.#draw({ address, source: text, isData: false }, () => this.#placeholder(place, text));
    }
    this.#element.classList.toggle("old", this.#drawn.isData && (!isCurrent || this.isHeld));
    this.#element.setAttribute("aria-busy", String(isCurrent && !this.has(place)));
  }

  /** @param {{address: string, source: string, isData: boolean}} drawn @param {() => Child} draw */
  #draw(drawn, draw) {
    if (drawn.address === this.#drawn.address && drawn.source === this.#drawn.source) return;
    replace(this.#element, draw());
    this.#drawn = drawn;
  }

  #hasSelection() {
    const selection = getSelection();
    return selection !== null && !selection.isCollapsed && selection.containsNode(this.#element, true);
  }
}
