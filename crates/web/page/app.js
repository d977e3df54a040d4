// Follows the address, and keeps what is shown up to date. Drawing never waits for a fetch.

import { beginRound, getOverview, hasToken, Refusal, signIn, signOut } from "./api.js";
import { byId, h, replace, setText } from "./dom.js";
import { capital } from "./format.js";
import { FreshnessTracker } from "./freshness.js";
import { takeKey } from "./keys.js";
import { loadPanel, panelOpener, panelPlaceholder, showPanel, watchPanel } from "./panel.js";
import { card, empty } from "./parts.js";
import { address, Place } from "./place.js";
import { Region } from "./region.js";
import { enterAddress, keepInPlace, restoreScroll } from "./scroll.js";
import { summary } from "./summary.js";
import { followTheme } from "./theme.js";
import { NAMESPACE_VIEWS, VIEWS } from "./views.js";

/** In milliseconds: between refreshes, between looks at the data's age, and after a key in the search box. */
const [PAUSE, TICK, TYPING_PAUSE] = [2000, 500, 150];

/** @param {Place} at @param {string} text */
const viewPlaceholder = (at, text) => card(capital(at.view), null, empty(text));

const search = /** @type {HTMLInputElement} */ (byId("search"));
const freshness = new FreshnessTracker();
const regions = {
  summary: new Region(byId("summary"), () => ""),
  tools: new Region(byId("tools"), (at) => at.withoutPanel()),
  view: new Region(byId("view"), (at) => at.withoutPanel(), viewPlaceholder),
  panel: new Region(byId("panel"), (at) => at.panelSubject, panelPlaceholder),
};
let place = new Place(location.hash);
let timer = 0;

/** Brings the whole page in line with the address and the data at hand. It changes nothing that is right already. */
function render() {
  const all = Object.values(regions);
  try {
    for (const region of all) region.show(place, freshness.status(false));
  } finally {
    // A view that cannot be drawn must not leave the status at "Live".
    showStatus(freshness.status(all.some((region) => region.isHeld)));
    showPanel(place);
  }
}

/** @param {import("./freshness.js").Status} status */
function showStatus({ label, tone, notice, remedy }) {
  setText(byId("status"), label);
  byId("status").className = `status ${tone}`;
  setText(byId("notice"), notice ?? "");
  byId("problem").className = notice ? tone : "";
  byId("resume").hidden = remedy !== "resume";
  // A proxy in front of the daemon may serve the page over plain HTTP, where others could read a token.
  byId("login").hidden = !(remedy === "signIn" && isSecureContext);
  byId("insecure").hidden = !(remedy === "signIn" && !isSecureContext);
  byId("view").hidden = remedy === "signIn";
  byId("sign-out").hidden = !hasToken();
}

/**
 * A refusal that is about what the address asks for, such as a pod that is gone, is itself the current answer.
 * @param {Promise<Loaded | null>} loading
 * @param {(place: Place, text: string) => Child} placeholder
 * @returns {Promise<Loaded | null>}
 */
async function orRefusal(loading, placeholder) {
  try {
    return await loading;
  } catch (error) {
    if (!(error instanceof Refusal && [400, 403, 404].includes(error.status))) throw error;
    return { data: error.message, draw: (at) => placeholder(at, `${capital(error.message)}.`) };
  }
}

/** @param {Place} asked @param {Overview} overview */
async function loadView(asked, overview) {
  const view = VIEWS.get(asked.view);
  if (!view) throw new Refusal(404, "there is no such view; choose one above");
  if (overview.restricted && !NAMESPACE_VIEWS.includes(asked.view)) {
    throw new Refusal(403, "your token shows only the queues, and the jobs of your own namespaces");
  }
  return view(asked, overview);
}

async function refresh() {
  clearTimeout(timer);
  const [round, asked] = [beginRound(), place];
  const fillView = async (/** @type {Overview} */ overview) => {
    const loaded = await orRefusal(loadView(asked, overview), viewPlaceholder);
    round.throwIfAborted();
    regions.tools.accept(asked, loaded?.tools);
    regions.view.accept(asked, loaded);
    render();
    if (regions.view.has(place)) restoreScroll();
  };
  const fillPanel = async () => {
    const loaded = await orRefusal(loadPanel(asked), panelPlaceholder);
    round.throwIfAborted();
    regions.panel.accept(asked, loaded);
    render();
  };
  try {
    const overview = await getOverview();
    document.body.classList.toggle("restricted", overview.restricted);
    if (freshness.begin(overview)) {
      regions.summary.accept(asked, summary(overview));
      await Promise.all([fillView(overview), fillPanel()]);
    }
    round.throwIfAborted();
    freshness.complete();
  } catch (error) {
    if (round.aborted) return;
    freshness.fail(error);
  }
  timer = setTimeout(() => document.hidden || refresh(), PAUSE);
  render();
}

/** Shows the address at once, and fetches its data after `delay` milliseconds. @param {number} delay */
function follow(delay) {
  const former = place;
  place = new Place(location.hash);
  const tab = (/** @type {string} */ name) =>
    h(
      "a",
      {
        href: address(name),
        class: !NAMESPACE_VIEWS.includes(name) && "cluster-wide",
        "aria-current": name === place.view && "page",
      },
      capital(name),
    );
  replace(byId("tabs"), [...VIEWS.keys()].map(tab));
  document.title = `${place.panelTitle ?? capital(place.view)} · Bayplan`;
  if (search.value !== (place.get("q") ?? "")) search.value = place.get("q") ?? "";
  if (former.withoutPanel() === place.withoutPanel()) keepInPlace(panelOpener(), render);
  else render();
  if (regions.view.has(place)) restoreScroll();
  beginRound();
  clearTimeout(timer);
  timer = setTimeout(refresh, delay);
}

/** Drops all that was fetched with another token. */
function changeUser() {
  freshness.reset();
  for (const region of Object.values(regions)) region.accept(place, null);
  follow(0);
}

addEventListener("hashchange", () => {
  const next = new Place(location.hash);
  enterAddress(next.view !== place.view || next.get("offset") !== place.get("offset"));
  follow(0);
});
search.addEventListener("input", () => {
  history.replaceState(history.state, "", place.filtered({ q: search.value }));
  follow(TYPING_PAUSE);
});
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  const token = /** @type {HTMLInputElement} */ (byId("token"));
  signIn(token.value);
  token.value = "";
  changeUser();
});
byId("sign-out").addEventListener("click", () => {
  signOut();
  changeUser();
});
byId("resume").addEventListener("click", () => {
  getSelection()?.removeAllRanges();
  render();
});
addEventListener("keydown", takeKey);
document.addEventListener("visibilitychange", () => {
  if (document.hidden) return;
  freshness.wake();
  follow(0);
});
// The notice lies over the foot of the window, so the page and the panel end above it.
new ResizeObserver(() => {
  document.documentElement.style.setProperty("--notice", `${byId("problem").offsetHeight}px`);
}).observe(byId("problem"));
setText(byId("last-key"), String(VIEWS.size));
followTheme(byId("theme"));
watchPanel(render);
setInterval(render, TICK);
follow(0);
