/** Something that stands in the way of a run. */
export interface Problem {
  topic: string;
  /** A hostlist; empty for a problem of no node. */
  nodes: string;
  what: string;
  fix: string;
}
