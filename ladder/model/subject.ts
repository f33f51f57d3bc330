/** One part of a node, as a technician would find it: `mlx5_4 (0000:5e:00.0)`. */
export interface Part {
  kind: "part";
  label: string;
  /** Its PCI address, which stays when indexes and adapter names change at boot. */
  address?: string;
  /** An adapter's port, if not the first. */
  port?: number;
  /** In a job that measures each rail: its position among them, which is the same on every host. */
  rail?: number;
}

export interface Pair {
  kind: "pair";
  label: string;
  ends: [Part, Part];
}

export interface Switch {
  kind: "switch";
  label: string;
  guid: string;
}

/** What joins two places in the fabric: two switch ports, or two sets of nodes. */
export interface Link {
  kind: "link";
  label: string;
  ends: [string, string];
  /** Its ends are sets of nodes, which the next search may cut otherwise. */
  ofNodes?: true;
}

/** What a measurement is about, where that is not its node as a whole. */
export type Subject = Part | Pair | Switch | Link;

export function partAt(address: string, label: string): Part {
  return { kind: "part", label, address };
}

export function pairOf(a: Part, b: Part): Pair {
  return { kind: "pair", label: `${a.label} - ${b.label}`, ends: [a, b] };
}

/** Each pair of indexes below `size` once. */
export function pairsBelow(size: number): [number, number][] {
  return Array.from({ length: size }, (_, a) =>
    Array.from({ length: size - a - 1 }, (_, step): [number, number] => [a, a + step + 1]),
  ).flat();
}

/** A node only reads these. Their faults are not its own. */
export function isOfTheFabric(subject: Subject | undefined): boolean {
  return subject?.kind === "link" || subject?.kind === "switch";
}

/** A switch or a cable, which is the same thing from one run to the next. */
export function isFabricPart(subject: Subject | undefined): boolean {
  return subject?.kind === "switch" || (subject?.kind === "link" && !subject.ofNodes);
}

/** The same text for the same subject, whatever it is called today. */
export function subjectKey({ subject, part }: { subject?: Subject; part?: string | null }): string {
  switch (subject?.kind) {
    case undefined:
      return part ?? "";
    case "part":
      return subject.port ? `${subject.address}:${subject.port}` : subject.address || subject.label;
    case "pair":
      return subject.ends
        .map((end) => subjectKey({ subject: end }))
        .sort()
        .join(" ");
    case "switch":
      return subject.guid;
    case "link":
      return subject.ends.toSorted().join(" ");
  }
}
