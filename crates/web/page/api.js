// Reads the scheduler's routes. Addresses are relative, so that the page works behind a proxy.

const TOKEN = "bayplan-token";
const TIMEOUT = 30_000;

export const PAGE_SIZE = 50;

/** The requests of the latest refresh. */
let round = new AbortController();
/** Behind a load balancer, a standby could answer the rest of a refresh that the leader began. */
let needsLeader = false;

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} token */
export function signIn(token) {
  sessionStorage.setItem(TOKEN, token.replace(/[^!-~]/g, ""));
}

export function signOut() {
  sessionStorage.removeItem(TOKEN);
}

export function hasToken() {
  return sessionStorage.getItem(TOKEN) !== null;
}

/** Cancels the requests so far. The signal says when those from now on are cancelled in turn. */
export function beginRound() {
  round.abort();
  round = new AbortController();
  needsLeader = false;
  return round.signal;
}

/** The first request of a round. */
export async function getOverview() {
  /** @type {Overview} */
  const overview = await get("overview");
  needsLeader = overview.role === "leader";
  return overview;
}

/**
 * @template T
 * @param {string} route
 * @param {Query} query Empty values are left out.
 * @returns {Promise<T>}
 */
export async function get(route, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  const token = sessionStorage.getItem(TOKEN);
  const response = await fetch(`ws/v1/${route}?${new URLSearchParams(given)}`, {
    headers: {
      // The API server's proxy would take `Authorization` for itself.
      ...(token && { "X-Bayplan-Authorization": `Bearer ${token}` }),
      ...(needsLeader && { "X-Bayplan-Leader-Only": "true" }),
    },
    signal: AbortSignal.any([round.signal, AbortSignal.timeout(TIMEOUT)]),
  });
  if (response.ok) return response.json();
  // A proxy's own error is often a whole document, which is of no use in a notice.
  const isJson = response.headers.get("Content-Type") === "application/json";
  const message = isJson && (await response.json()).message;
  throw new Refusal(response.status, message || `the answer has the status ${response.status}`);
}

/**
 * The page of a list that starts at `offset`, or the last if the list is no longer so long.
 * @template T
 * @param {string} route
 * @param {Query} query
 * @param {string | null} offset
 * @returns {Promise<Page<T>>}
 */
export async function getPage(route, query, offset) {
  /** @type {Page<T>} */
  const page = await get(route, { ...query, offset, limit: PAGE_SIZE });
  if (page.items.length > 0 || page.offset === 0) return page;
  const last = Math.max(0, Math.ceil(page.total / PAGE_SIZE) - 1) * PAGE_SIZE;
  return getPage(route, query, String(last));
}
