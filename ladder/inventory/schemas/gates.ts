// The keys that add a gate.

import { type Static, type TObject, type TProperties, Type } from "@sinclair/typebox";
import { AREAS } from "../../model/kind.ts";
import { DURATION } from "../duration.ts";
import { duration, flag, List, mapOf, Optional, oneOf, port, section, text } from "./keys.ts";
import { pins } from "./versions.ts";

const pattern = text("A regular expression with one capture group");
export const SiteCheck = section({
  id: text("The gate's id", { pattern: "^[a-z][a-z0-9-]*$" }),
  command: text("A shell command, run on every node"),
  showCommand: Optional(Type.Boolean({ description: "The reports show the command's text" })),
  after: text("The gate that it follows"),
  load: flag("It uses the GPUs, so they must be idle, and recheck follows", true),
  dependsOn: Optional(
    List(oneOf([...AREAS]), {
      minItems: 1,
      description: "The areas whose change makes its result stale; by default all",
    }),
  ),
  deadline: duration("How long it may take", "10m"),
  exitCode: Type.Integer({ default: 0, description: "The exit code that passes" }),
  number: Optional(
    section({ pattern, unit: Optional(text("Its unit")), min: Optional(Type.Number()), max: Optional(Type.Number()) }),
  ),
  versions: mapOf(pattern, "Versions for the matrix, by name"),
});
export type SiteCheck = Static<typeof SiteCheck>;

/** A gate that has settings is turned on by `true` too. */
export function optionalGate<P extends TProperties>(properties: P, description: string) {
  const schema = { ...section(properties), type: ["boolean", "object"], description };
  return Optional(Type.Unsafe<boolean | Static<TObject<P>>>(schema));
}

export const Fabric = {
  uplinks: Optional(
    Type.Unsafe<number | Record<string, number>>({
      type: ["integer", "object"],
      minimum: 0,
      additionalProperties: { type: "integer", minimum: 0 },
      description: "The uplinks of each leaf: a number, or one for each pattern of names, where * matches any text",
    }),
  ),
  perSpine: Optional(
    Type.Integer({ minimum: 0, description: "The fewest links between a leaf and each of its spines" }),
  ),
  firmware: Optional(pins("Switch firmware by PCI device id, such as 0xd2f0; * matches any")),
};
export type FabricSettings = Static<TObject<typeof Fabric>>;

export const Rdma = {
  memory: Optional(
    oneOf(["gpu", "host"], { description: "host is for a perftest without CUDA, and proves no GPUDirect" }),
  ),
  port: Optional({
    ...port,
    maximum: 65_000,
    description: "The first TCP port of perftest's servers; 18515 by default",
  } as typeof port),
  args: Optional(List(Type.String(), { description: "More arguments for ib_write_bw into GPU memory" })),
};
export type RdmaSettings = Static<TObject<typeof Rdma>>;

export const Soak = section({
  duration: text("The time under load that each node owes", { pattern: DURATION }),
  segment: Optional(text("The length of one burn with its all-reduce; 15m by default", { pattern: DURATION })),
  load: Optional(oneOf(["dcgm", "gpu-burn"], { description: "By default DCGM where the node has it" })),
  command: Optional(text("The site's own load. It must keep every GPU busy for $LADDER_SECONDS, and exit 0")),
});
export type SoakSettings = Static<typeof Soak>;
