/** How a scheduler sees a node. */
export interface SchedulerView {
  /** Whether this rollout's drain is on it. */
  isOurs: boolean;
  /** Why someone else keeps it out of service. */
  heldByOther?: string;
  /** It is in a maintenance reservation, which may be this rollout's. */
  isReserved?: boolean;
  /** It is known to run a job. */
  isBusy?: boolean;
  /** Why the scheduler could not use it, drained or not. */
  whyDown?: string;
}

export interface Drain {
  node: string;
  reason: string;
  /**
   * It must not return to service yet. So our reason is put in front of anyone else's, or their release would free the
   * node.
   */
  mustStay: boolean;
}

/** The scheduler could not be asked, or refused. It says nothing of a node's hardware. */
export class SchedulerError extends Error {}

/** Every call may be repeated without harm. Each rejects with a SchedulerError. */
export interface Scheduler {
  viewOf(nodes: string[]): Promise<Map<string, SchedulerView>>;
  drain(drains: Drain[]): Promise<void>;
  /** What still runs on each node, in words. It asks to leave what may be asked, and on the overdue ones ends what it may. */
  occupants(nodes: string[], overdue: string[]): Promise<Map<string, string[]>>;
  /** Lets only the ladder's own jobs start on these nodes. Returns the reservation that they must name. */
  reserve(batch: number, nodes: string[]): Promise<string | undefined>;
  /** The batch's nodes have been drained again. */
  unreserve(batch: number): Promise<void>;
  /** Takes our drain off those that have it. Someone else's stays. */
  release(nodes: Map<string, SchedulerView>): Promise<void>;
  /** What it would run for a batch, for a dry run. */
  describe(batch: number, nodes: string[]): Record<"drain" | "reserve" | "unreserve" | "release", string[]>;
}

export const NO_SCHEDULER: Scheduler = {
  viewOf: async (nodes) => new Map(nodes.map((node) => [node, { isOurs: false }])),
  async drain() {},
  occupants: async () => new Map(),
  reserve: async () => undefined,
  async unreserve() {},
  async release() {},
  describe: () => ({ drain: [], reserve: [], unreserve: [], release: [] }),
};

/** Another tool's prefix would have that tool release our nodes. */
export function prefixOf(rolloutId: string): string {
  return `gpu-ladder ${rolloutId}:`;
}

export const BEING_UPGRADED = "being upgraded";
