// One InfiniBand fabric as a scan found it. A large one has 100,000 links, so they are stored as tuples.

export interface ScannedSwitch {
  guid: string;
  name: string;
  /** The PCI device id of its chip. */
  device: string;
  firmware?: string;
  /** How many adapters it serves, of any host. */
  adapters: number;
  /** Those of them that are rails of the inventory's nodes. */
  rails: [port: number, node: string, adapter: string][];
}

/** Switches are given by their index. `link` is as 4xNDR. */
export type ScannedLink = [from: number, port: number, to: number, itsPort: number, link: string];

/** The damage that one switch port has counted, by counter. A port that is not listed has counted none. */
export type PortCounts = [at: number, port: number, counts: Record<string, number>];

export interface Fabric {
  /** The node that it was scanned from. */
  reader: string;
  evidence?: string;
  switches: ScannedSwitch[];
  links: ScannedLink[];
  /** Why a part of it may be missing. */
  complaint?: string;
  /** The counts, or why they could not be read. */
  counts: PortCounts[] | string;
  /** The subnet manager's state, or why it could not be asked. Absent in saved output. */
  manager?: { state: string } | { problem: string };
}

export const NO_MANAGER = "none answers";

/** Each counter of damage, with the value at which it sticks. Discards and waits are congestion. */
export const SWITCH_COUNTERS = {
  linkLosses: { LinkDownedCounter: 255, LinkErrorRecoveryCounter: 255 },
  symbolErrors: { SymbolErrorCounter: 65_535 },
  receiveErrors: { PortRcvErrors: 65_535, LocalLinkIntegrityErrors: 15, ExcessiveBufferOverrunErrors: 15 },
};
