// The key `rollout`.

import { type Static, Type } from "@sinclair/typebox";
import { address, duration, flag, List, Optional, oneOf, section, text } from "./keys.ts";
import { Versions } from "./versions.ts";

export const Rollout = section(
  {
    versions: { ...Versions, description: "The versions that the upgrade installs" } as typeof Versions,
    upgrade: text("A shell command that installs them on one node, whose name is in $LADDER_NODE"),
    rollback: Optional(text("A shell command that puts the earlier versions back")),
    reboot: flag("Reboot the node after either command", true),
    rebootCommand: text("A shell command that reboots or power-cycles it", { default: "$SUDO systemctl reboot" }),
    onController: List(oneOf(["upgrade", "rollback", "reboot"]), {
      default: [],
      description: "The commands that run on this machine, and not on the node",
    }),
    scheduler: oneOf(["slurm", "kubernetes", "none"], { description: "What gives the nodes their work" }),
    slurm: section(
      {
        host: Optional({
          ...address,
          description: "Where scontrol runs; by default launcher.host, or else this machine",
        } as typeof address),
        bin: Optional(text("The folder of Slurm's programs there, if they are not on PATH")),
        sudo: flag("Run them through sudo", false),
      },
      { default: {} },
    ),
    context: Optional(text("The Kubernetes context, where the inventory has no section `kubernetes`")),
    batches: List(Type.Integer({ minimum: 1 }), {
      minItems: 1,
      default: [1, 4],
      description: "The sizes of the batches; the last repeats",
    }),
    watch: duration("How long an upgraded node is watched before it goes back", "30m"),
    budget: Type.Integer({ minimum: 0, default: 0, description: "How many nodes may fail before the rollout halts" }),
    maxOut: Optional(
      Type.Integer({ minimum: 2, description: "The most nodes that it has drained at once; by default two batches" }),
    ),
    allow: List(oneOf(["kill-jobs", "force-eviction", "delete-pod-data"]), {
      default: [],
      description: "What it may do to empty a node. The first two wait for deadlines.drain",
    }),
    deadlines: section(
      {
        drain: duration("Waiting for a node to be empty", "12h"),
        upgrade: duration("The upgrade or the rollback. One that takes longer is left running", "1h"),
        reboot: duration("Until the node answers with a new boot id", "20m"),
        settle: duration("From then until its services and links are up", "5m"),
      },
      { default: {} },
    ),
  },
  { description: "For `ladder rollout`" },
);
export type RolloutKey = Static<typeof Rollout>;
