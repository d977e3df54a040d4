// How current the data is. The status, the notice, and whether data is shown, dimmed or removed all come from here.

import { hasToken, Refusal } from "./api.js";
import { capital, moment } from "./format.js";

/** Data counts as old this many milliseconds after the last complete refresh, whatever has been asked since. */
const LONGEST_SILENCE = 7000;

/**
 * @typedef {object} Status
 * @property {string} label For the header.
 * @property {string} tone
 * @property {"current" | "old" | "none"} data Old data is dimmed.
 * @property {string} [notice]
 * @property {"signIn" | "resume"} [remedy] What the user can do about it.
 */

export class FreshnessTracker {
  /** @type {Overview | null} */
  #overview = null;
  /** That of the refresh under way. @type {Overview | null} */
  #latest = null;
  /** What ended the last refresh early. @type {unknown} */
  #failure = null;
  /** By the wall clock, which also runs while the computer sleeps. */
  #answeredAt = Date.now();
  #wokenAt = 0;
  /** When the data on the page was last known to be true. @type {number | null} */
  #trueAt = null;

  /** Takes the first answer of a refresh, and returns whether the rest is worth fetching. @param {Overview} overview */
  begin(overview) {
    // Dimmed data stays so until this refresh has replaced it.
    const isDimmed = ["reading", "disconnected"].includes(this.#overview?.freshness.state ?? "");
    if (!isDimmed || overview.freshness.state !== "current") this.#overview = overview;
    this.#latest = overview;
    if (needsToken(this.#failure)) this.#failure = null;
    const { state, lastHeard } = overview.freshness;
    return state === "current" || lastHeard !== null;
  }

  /** All the answers of a refresh are in. */
  complete() {
    this.#overview = this.#latest;
    const { state, lastHeard } = this.#overview?.freshness ?? {};
    [this.#failure, this.#answeredAt] = [null, Date.now()];
    if (state === "current") this.#trueAt = this.#answeredAt;
    else if (lastHeard) this.#trueAt = Date.parse(lastHeard);
    else if (state === "standby") this.#trueAt = null;
  }

  /** @param {unknown} failure */
  fail(failure) {
    this.#failure = failure;
    if (needsToken(failure)) this.#trueAt = null;
  }

  /** The tab is shown again. Nothing was asked while it was hidden, so the scheduler is not to blame for old data. */
  wake() {
    this.#wokenAt = Date.now();
  }

  /** Starts afresh, for another user. */
  reset() {
    [this.#overview, this.#failure, this.#answeredAt, this.#trueAt] = [null, null, Date.now(), null];
  }

  /** @param {boolean} isHeld Whether selected text keeps newer data off the page. @returns {Status} */
  status(isHeld) {
    const failure = this.#failure;
    if (failure instanceof Refusal && needsToken(failure)) return signedOut(failure);
    if (failure instanceof Refusal) return this.#old("No answer", `No answer from the scheduler: ${failure.message}.`);
    if (failure) return this.#old("No answer", "The scheduler cannot be reached.");
    if (Date.now() - this.#answeredAt > LONGEST_SILENCE) {
      const hasAsked = !document.hidden && Date.now() - this.#wokenAt > LONGEST_SILENCE;
      if (hasAsked) return this.#old("No answer", "The scheduler is not answering.");
      return { ...this.#old("Updating", "The page is catching up."), tone: "info" };
    }
    if (!this.#overview) return { label: "Connecting", tone: "plain", data: "current" };

    const { role, deciding, freshness } = this.#overview;
    switch (freshness.state) {
      case "current":
        break;
      case "standby":
        return { label: "Standby", tone: "info", data: "none", notice: standbyNotice(freshness.leader) };
      case "disconnected":
        return this.#old("Disconnected", "The scheduler cannot read from the API server; its log says why.");
      default:
        return { ...this.#old("Reading", "The scheduler is still reading the cluster."), tone: "info" };
    }
    if (isHeld) {
      const notice = "Updates are paused for a moment, because text is selected.";
      return { label: "Paused", tone: "warn", data: "current", notice, remedy: "resume" };
    }
    if (!deciding) {
      const notice = "The scheduler decides nothing for now, because something else is binding its pods.";
      return { label: "Not deciding", tone: "warn", data: "current", notice };
    }
    return {
      label: role === "leader" ? "Live" : capital(role),
      tone: role === "leader" ? "good" : "info",
      data: "current",
    };
  }

  /** @param {string} label @param {string} cause @returns {Status} */
  #old(label, cause) {
    const age = this.#trueAt === null ? "" : ` Dimmed data is from ${moment(this.#trueAt)}.`;
    return { label, tone: "bad", data: "old", notice: cause + age };
  }
}

/** @param {unknown} failure */
function needsToken(failure) {
  return failure instanceof Refusal && (failure.status === 401 || failure.status === 403);
}

/** @param {Refusal} refusal @returns {Status} */
function signedOut(refusal) {
  const notice = hasToken() ? `${capital(refusal.message)}. Sign in again.` : undefined;
  return { label: "Signed out", tone: "bad", data: "none", notice, remedy: "signIn" };
}

/** @param {string | null} holder Of the Lease: a host's name, which is its pod's, and a suffix after `_`. */
function standbyNotice(holder) {
  const leader = holder ? `Open the page of the leader, ${holder.replace(/_[^_]*$/, "")}.` : "It knows of no leader.";
  return `This replica is a standby, and does not know what waits or why. ${leader}`;
}
