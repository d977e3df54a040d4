// Builds elements. Text only ever becomes a text node or an attribute's value, so none is read as markup.

/**
 * @template {HTMLElement | SVGElement} T
 * @param {T} element
 * @param {Attributes} attributes One whose name starts with `--` is a custom property.
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value === null || value === undefined) continue;
    if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  append(element, children);
  return element;
}

/** @param {ParentNode} parent @param {Child} child */
function append(parent, child) {
  if (Array.isArray(child)) for (const each of child) append(parent, each);
  else if (child instanceof Node) parent.append(child);
  else if (child || child === 0) parent.append(String(child));
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** What tells an element from the others when it is drawn again. @param {Element | null} element */
export function identity(element) {
  return element?.getAttribute("data-key") ?? element?.getAttribute("href") ?? null;
}

/** @param {Element} region @param {string | null} key */
export function focusOn(region, key) {
  const heir = key && [...region.querySelectorAll("[data-key], [href]")].find((element) => identity(element) === key);
  if (heir instanceof HTMLElement || heir instanceof SVGElement) heir.focus({ preventScroll: true });
}

/**
 * Replaces what is in `region`, and keeps the focus and the tables' sideways scroll where they were.
 * @param {HTMLElement} region
 * @param {Child} content
 */
export function replace(region, content) {
  const hadFocus = region.contains(document.activeElement);
  const focused = hadFocus ? identity(document.activeElement) : null;
  const scrollers = () => [...region.querySelectorAll(".scroller")];
  const offsets = scrollers().map((scroller) => scroller.scrollLeft);
  const fragment = document.createDocumentFragment();
  append(fragment, content);
  region.replaceChildren(fragment);
  for (const [position, offset] of offsets.entries()) if (offset > 0) scrollers()[position]?.scrollTo(offset, 0);
  focusOn(region, focused);
  const container = region.closest("[tabindex]");
  if (hadFocus && !region.contains(document.activeElement) && container instanceof HTMLElement) {
    container.focus({ preventScroll: true });
  }
}

/** Leaves the same text alone, so that a screen reader does not repeat it. @param {Element} element @param {string} text */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
