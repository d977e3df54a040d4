// The parts of the answers that the page reads. /ws/v1/openapi.json describes them in full.

type Resources = Record<string, number>;
type Page<T> = { total: number; offset: number; items: T[] };
type ReasonCount = { reason: string; count: number };

type Room = { used: Resources; free: Resources; total: Resources; unavailable: Resources };
type PartitionTotals = {
  name: string;
  nodes: number;
  capacity: Resources;
  room: Room;
  waiting: Resources;
  held: Resources;
};
type Overview = {
  role: string;
  deciding: boolean;
  freshness: { state: string; leader: string | null; lastHeard: string | null };
  time: string;
  nodes: number;
  running: number;
  waiting: number;
  reasons: ReasonCount[];
  partitions: PartitionTotals[];
  warnings: string[];
  restricted: boolean;
};

type FlavorShare = {
  name: string;
  guaranteed: Resources;
  entitled: Resources;
  max: Resources;
  used: Resources;
  borrowed: Resources;
};
type QueueShare = {
  path: string;
  state: string;
  weight: number | null;
  guaranteed: Resources;
  reserved: Resources;
  entitled: Resources;
  max: Resources;
  used: Resources;
  borrowed: Resources;
  waiting: Resources;
  runningPods: number;
  waitingPods: number;
  flavors: FlavorShare[];
};
type PartitionShares = { name: string; nodes: number; queues: QueueShare[] };

type Pod = {
  namespace: string;
  name: string;
  state: string;
  queue: string | null;
  priority: number;
  requests: Resources;
  created: string;
  reason: string | null;
  message: string | null;
  estimatedStart: string | null;
  estimateIsLearnt: boolean;
};
type Work = { name: string; gang: boolean; pods: number; requests: Resources; first: Pod };
type Hold = {
  kind: string;
  namespace: string;
  name: string;
  queue: string | null;
  pods: number;
  requests: Resources;
  nodes: string[];
  estimatedStart: string | null;
  estimateIsLearnt: boolean;
};

type Job = {
  namespace: string;
  name: string;
  kind: string;
  service: boolean;
  queue: string | null;
  user: string | null;
  state: string;
  runningPods: number;
  waitingPods: number;
  requests: Resources;
  pod: string;
  created: string;
  started: string | null;
  reason: string | null;
  message: string | null;
  hold: string | null;
  place: { number: number; of: number } | null;
  estimatedStart: string | null;
  estimatedEnd: string | null;
  estimateIsLearnt: boolean;
};

type BookingTerms = { name: string; from: string; until: string; queue: string | null; phase: string };
type Booking = { terms: BookingTerms; nodes: string[]; inTheWay: string[] };

type ClusterNode = {
  name: string;
  partition: string;
  state: string;
  allocatable: Resources;
  used: Resources;
  held: Resources;
  bookings: BookingTerms[];
  labels: Record<string, string>;
  taints: string[];
};
type NodeGroup = {
  partition: string;
  value: string | null;
  room: Room;
  names: string[];
  states: string[];
  used: (number | null)[];
  held: boolean[];
};
type Grouping = { by: string; kind: string; divides: boolean };
type NodeMap = { groups: NodeGroup[]; groupings: Grouping[] };

type Decision = {
  kind: string;
  time: string;
  namespace: string;
  name: string;
  node: string;
  queue: string | null;
  gang: string | null;
  workload: string | null;
  waited: number | null;
  cause: string | null;
  message: string | null;
};

type Series = Record<string, number[]>;
type WaitTrend = Record<"mean" | "longest" | "unfinished", (number | null)[]>;
type PartitionTrend = {
  name: string;
  running: number[];
  waiting: number[];
  usable: Series;
  used: Series;
  queues: { path: string; used: Series }[];
  waits: WaitTrend;
  queueWaits: { path: string; waits: WaitTrend }[];
};
type Trends = {
  times: number[];
  partitions: PartitionTrend[];
};

type LimitStanding = { resource: string | null; limit: number; used: number; held: number; requested: number };
type ShareStanding = {
  flavor: string | null;
  used: Resources;
  entitled: Resources;
  guaranteed: Resources;
  reserved: Resources;
  max: Resources;
};
type Filter = { plugin: string | null; nodes: number; reasons: ReasonCount[] };
type NearMiss = { node: string; objections: { plugin: string; reason: string }[]; lacks: Resources };
type Suggestion = { changes: { text: string }[]; node: string | null; after: number; contested: boolean };
type ScoredNode = { node: string; total: number; scores: { plugin: string; points: number }[] };
type Eviction = { time: string; pod: string; node: string; preemptor: string | null; message: string };
type Explanation = {
  namespace: string;
  pod: string;
  siblings: { waiting: number; running: number } | null;
  gang: string | null;
  partition: string | null;
  queue: string | null;
  priority: number;
  requests: Resources;
  created: string;
  time: string;
  cause: string;
  message: string;
  reason: string | null;
  eviction: Eviction | null;
  node: string | null;
  ahead: number;
  limit: LimitStanding | null;
  shares: ShareStanding[];
  nodes: number;
  filters: Filter[];
  nearestMiss: NearMiss | null;
  preemption: string[];
  estimatedStart: string | null;
  estimateIsLearnt: boolean;
  remedies: Suggestion[];
  ranking: ScoredNode[];
  partial: boolean;
};

type Child = Node | string | number | false | null | undefined | Child[];
type Attributes = Record<string, string | number | boolean | null | undefined>;

type Query = Record<string, string | number | null>;
type Place = import("./place.js").Place;
/** One value of a parameter of the address, and its name for people. */
type Choice = [string | null, Child];

/**
 * What a view or the side panel has loaded, and how to show it. It is drawn again when `data` or the address changes.
 * A view's `tools` are drawn apart, so that new figures do not close an open menu.
 */
type Loaded = { data: unknown; draw: (place: Place) => Child; tools?: Loaded };
