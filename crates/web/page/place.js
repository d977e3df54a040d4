// Where the user is. All of it is in the address, so that every view can be linked to.

export class Place {
  /** @param {string} hash Such as `#/waiting?queue=root.a`. */
  constructor(hash) {
    const [, view, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(hash) ?? [];
    this.view = view || "queues";
    this.parameters = new URLSearchParams(query);
  }

  /** @param {string} name */
  get(name) {
    return this.parameters.get(name);
  }

  /** The address of this place with other parameters; null removes one. @param {Record<string, string | null>} changes */
  with(changes) {
    const parameters = new URLSearchParams(this.parameters);
    for (const [name, value] of Object.entries(changes)) {
      if (value) parameters.set(name, value);
      else parameters.delete(name);
    }
    return `#/${this.view}${parameters.size > 0 ? "?" : ""}${parameters}`;
  }

  /** The same for a narrower or wider list, which starts on its first page. @param {Record<string, string | null>} changes */
  filtered(changes) {
    return this.with({ ...changes, offset: null });
  }

  /** The pod or node that the side panel shows, if it is open. */
  get panelTitle() {
    return this.get("pod") || this.get("node") || null;
  }

  /** The same, in a form that tells a pod from a node. */
  get panelSubject() {
    return this.get("pod") ? `pod ${this.get("pod")}` : `node ${this.get("node")}`;
  }

  withoutPanel() {
    return this.with({ pod: null, node: null });
  }

  /** Whether `other` has the same view and panel. @param {Place} other */
  differsInFiltersFrom(other) {
    return this.view === other.view && this.panelSubject === other.panelSubject;
  }

  /** @param {string} namespace @param {string} name */
  toPod(namespace, name) {
    return this.with({ pod: `${namespace}/${name}`, node: null });
  }

  /** @param {string} node */
  toNode(node) {
    return this.with({ node, pod: null });
  }
}

/** @param {string} view @param {Record<string, string | null>} parameters */
export function address(view, parameters = {}) {
  return new Place(`#/${view}`).with(parameters);
}
