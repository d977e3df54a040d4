// Which resources are shown, and in what order.

const MOST = 6;
/** The rank of a resource that is not listed, nor an accelerator or huge pages. */
const DEVICE = 3;
const RANKS = new Map(Object.entries({ cpu: 1, memory: 2, "ephemeral-storage": 4, pods: 5 }));

/** @param {string} name */
function rank(name) {
  if (/\/[gtn]pu$/.test(name)) return 0;
  if (name.startsWith("hugepages-")) return 6;
  return RANKS.get(name) ?? DEVICE;
}

/**
 * Accelerators, CPU and memory, other devices, and the rest; but first those that are in use.
 * @param {string[]} names
 * @param {(name: string) => unknown} isInUse
 */
export function byInterest(names, isInUse = () => true) {
  const idle = (/** @type {string} */ name) => Number(!isInUse(name));
  return [...new Set(names)].sort((a, b) => idle(a) - idle(b) || rank(a) - rank(b) || a.localeCompare(b));
}

/** Those that are used, waited for or offered, but for the count of pods. @param {PartitionTotals[]} partitions */
export function allResources(partitions) {
  const names = partitions.flatMap(({ capacity, room, waiting }) =>
    Object.keys({ ...capacity, ...room.used, ...waiting }),
  );
  return byInterest(names, (name) => isWanted(partitions, name)).filter((name) => name !== "pods");
}

/**
 * The resources that are worth a column or a tile.
 * @param {PartitionTotals[]} partitions
 * @param {string[]} promised Those that some queue has a guarantee or a limit in.
 */
export function mainResources(partitions, promised = []) {
  const all = allResources(partitions);
  // A cluster's only kind of device is shown while it is idle, too: it may be an accelerator by another name.
  const hasOneDevice = all.filter((name) => [0, DEVICE].includes(rank(name))).length === 1;
  const isBasic = (/** @type {string} */ name) => rank(name) < DEVICE || (hasOneDevice && rank(name) === DEVICE);
  return all.filter((name) => isWanted(partitions, name) || isBasic(name) || promised.includes(name)).slice(0, MOST);
}

/** @param {PartitionTotals[]} partitions @param {string} name */
function isWanted(partitions, name) {
  return partitions.some(({ room, waiting }) => room.used[name] || waiting[name]);
}
