// The bookings, as a table.

import { h } from "./dom.js";
import { between, counted, number, words } from "./format.js";
import { badge, card, nodeLink, table } from "./parts.js";

/** So many nodes or pods are named, and the rest counted. */
const MOST_NAMED = 3;

/** Such as `Empty from … until …`. @param {BookingTerms} terms */
export function termsInWords({ queue, from, until }) {
  return `${queue ? `For ${queue}` : "Empty"} from ${from} until ${until}`;
}

/** @param {Place} place @param {Booking[]} bookings @param {string} now */
export function bookingCard(place, bookings, now) {
  const some = (/** @type {string[]} */ names, /** @type {(name: string) => Child} */ link) => [
    names.slice(0, MOST_NAMED).map((name) => [link(name), " "]),
    names.length > MOST_NAMED && `and ${number(names.length - MOST_NAMED)} more`,
  ];
  const toPod = (/** @type {string} */ pod) => {
    const [namespace = "", name = ""] = pod.split("/");
    return h("a", { href: place.toPod(namespace, name), "data-key": pod }, pod);
  };
  const row = (/** @type {Booking} */ { terms, nodes, inTheWay }) =>
    h(
      "tr",
      { class: "booking" },
      h("th", { scope: "row" }, terms.name, h("small", {}, termsInWords(terms))),
      h(
        "td",
        {},
        badge(words(terms.phase), terms.phase === "active" ? "held" : "plain"),
        terms.phase === "upcoming" && h("small", {}, `begins in ${between(now, terms.from)}`),
        terms.phase === "active" && h("small", {}, `ends in ${between(now, terms.until)}`),
      ),
      h(
        "td",
        { class: "labelled" },
        some(nodes, (node) => nodeLink(place, node, terms.name)),
        h("small", {}, counted(nodes.length, "node")),
      ),
      h("td", { class: "labelled" }, inTheWay.length > 0 ? some(inTheWay, toPod) : "–"),
    );
  return card("Bookings", null, table(["Booking", "When", "Where", "In its way"], bookings.map(row)));
}
