// Follows the address, keeps what is shown up to date, and takes the keys.

import { get, hasToken, Refusal, signIn } from "./api.js";
import { decisions } from "./decisions.js";
import { byId, focusOn, h, identity, replace } from "./dom.js";
import { explanation } from "./explanation.js";
import { capital } from "./format.js";
import { history as trends } from "./history.js";
import { node } from "./node.js";
import { nodes } from "./nodes.js";
import { empty } from "./parts.js";
import { address, Place } from "./place.js";
import { queues } from "./queues.js";
import { summary } from "./summary.js";
import { followTheme } from "./theme.js";
import { waiting } from "./waiting.js";

const PAUSE = 2000;
const VIEWS = new Map(Object.entries({ queues, nodes, waiting, decisions, history: trends }));

const search = /** @type {HTMLInputElement} */ (byId("search"));
const detail = byId("detail");
/** What each region was last drawn from. @type {Map<string, string>} */
const drawn = new Map();
/** Counts the refreshes, so that a slow one does not overwrite a later. */
let round = 0;
let timer = 0;
/** Where the focus was when the side panel opened. @type {string | null} */
let opener = null;

/** @param {string} id @param {Place} place @param {Loaded} loaded */
function show(id, place, { data, draw }) {
  const [region, where] = [byId(id), place.with({})];
  const source = `${where}\n${JSON.stringify(data)}`;
  const selection = getSelection();
  const isInUse =
    (selection && !selection.isCollapsed && region.contains(selection.anchorNode)) ||
    region.querySelector("svg:hover, svg:focus");
  if (drawn.get(id) === source || (isInUse && drawn.get(id)?.startsWith(`${where}\n`))) return;
  drawn.set(id, source);
  replace(region, draw());
}

/** @param {Place} place @returns {Promise<Loaded | null>} */
async function loadDetail(place) {
  const [pod, name] = [place.get("pod"), place.get("node")];
  try {
    return pod ? await explanation(place, pod) : name ? await node(place, name) : null;
  } catch (error) {
    if (!(error instanceof Refusal) || error.status !== 404) throw error;
    return { data: error.message, draw: () => [h("h2", {}, pod ?? name), empty(`${capital(error.message)}.`)] };
  }
}

/** @param {Place} place @param {Loaded | null} loaded */
function showDetail(place, loaded) {
  const wasHidden = detail.hidden;
  detail.hidden = loaded === null;
  if (!loaded) return;
  const close = h(
    "a",
    { class: "close", href: place.with({ pod: null, node: null }), "aria-label": "Close", "data-key": "close" },
    "×",
  );
  show("detail", place, { data: loaded.data, draw: () => [close, loaded.draw()] });
  if (wasHidden) {
    opener = identity(document.activeElement);
    detail.focus({ preventScroll: true });
  }
}

/** @param {string} text @param {string} tone */
function setStatus(text, tone) {
  const status = byId("status");
  if (status.textContent !== text) status.textContent = text;
  status.className = `status ${tone}`;
}

/** @param {unknown} error Null once all is well. */
function showProblem(error) {
  const needsToken = error instanceof Refusal && (error.status === 401 || error.status === 403);
  const text =
    error instanceof Refusal ? capital(error.message) : "The scheduler cannot be reached, so this may be out of date";
  const isNews = error !== null && !(needsToken && !hasToken());
  // A proxy in front of the daemon may serve the page over plain HTTP, where others could read a token.
  byId("login").hidden = !(needsToken && isSecureContext);
  byId("insecure").hidden = !(needsToken && !isSecureContext);
  show("problem", new Place(""), {
    data: isNews && text,
    draw: () => isNews && h("p", { class: "notice bad" }, `${text}.`),
  });
  if (error !== null) setStatus(needsToken ? "Signed out" : "No answer", "bad");
}

async function refresh() {
  clearTimeout(timer);
  const [thisRound, place] = [++round, new Place(location.hash)];
  const tab = (/** @type {string} */ name) =>
    h("a", { href: address(name), "aria-current": name === place.view && "page" }, capital(name));
  show("tabs", place, { data: null, draw: () => [...VIEWS.keys()].map(tab) });
  document.title = `${place.get("pod") ?? place.get("node") ?? capital(place.view)} · Bayplan`;
  if (document.activeElement !== search) search.value = place.get("q") ?? "";
  try {
    /** @type {Overview} */
    const overview = await get("overview");
    const [view, more] = await Promise.all([(VIEWS.get(place.view) ?? queues)(place, overview), loadDetail(place)]);
    if (thisRound !== round) return;
    show("summary", place, { data: { ...overview, time: null }, draw: () => summary(overview) });
    show("view", place, view);
    const isClosing = !more && !detail.hidden;
    showDetail(place, more);
    if (isClosing) focusOn(byId("view"), opener);
    showProblem(null);
    const isLive = overview.role === "leader" && overview.deciding;
    setStatus(
      overview.role === "leader" ? (isLive ? "Live" : "Reading the cluster") : capital(overview.role),
      isLive ? "good" : "info",
    );
  } catch (error) {
    if (thisRound !== round) return;
    showProblem(error);
  }
  timer = setTimeout(() => document.hidden || refresh(), PAUSE);
}

/** Moves the focus through the rows of a list, or the cells of the map. @param {KeyboardEvent} event */
function move(event) {
  const from = document.activeElement;
  const region = detail.contains(from) ? detail : byId("view");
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

/** @param {KeyboardEvent} event */
function takeKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const view = [...VIEWS.keys()][Number(event.key) - 1];
  if (event.target instanceof HTMLInputElement && !(event.target === search && event.key === "ArrowDown")) {
    if (event.key === "Escape") event.target.blur();
  } else if (event.key === "/") {
    event.preventDefault();
    search.focus();
  } else if (event.key === "Escape") {
    location.hash = new Place(location.hash).with({ pod: null, node: null });
  } else if (view) {
    location.hash = address(view);
  } else {
    move(event);
  }
}

search.addEventListener("input", () => {
  history.replaceState(null, "", new Place(location.hash).filtered({ q: search.value }));
  clearTimeout(timer);
  timer = setTimeout(refresh, 150);
});
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  const token = /** @type {HTMLInputElement} */ (byId("token"));
  signIn(token.value);
  token.value = "";
  refresh();
});
addEventListener("hashchange", refresh);
addEventListener("keydown", takeKey);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
followTheme(byId("theme"));
refresh();
