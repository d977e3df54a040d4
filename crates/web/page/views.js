// The views, in the order of their tabs and of the keys that lead to them.

import { decisions } from "./decisions.js";
import { history } from "./history.js";
import { jobs } from "./jobs.js";
import { nodes } from "./nodes.js";
import { queues } from "./queues.js";
import { waiting } from "./waiting.js";

/**
 * A view is a function that fetches what the address asks for. To add one, list it here and its file in `page.rs`.
 * @type {Map<string, (asked: Place, overview: Overview) => Promise<Loaded>>}
 */
export const VIEWS = new Map(Object.entries({ queues, jobs, nodes, waiting, decisions, history }));

/** Those that a reader sees who may read only their own namespaces. */
export const NAMESPACE_VIEWS = ["queues", "jobs"];
