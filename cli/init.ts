import { existsSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { InputError } from "../ladder/input-error.ts";
import { expandHostlist } from "../ladder/inventory/hostlist.ts";
import { withContext } from "../ladder/remote/kubernetes/kubectl.ts";
import { quote } from "../ladder/remote/shell.ts";
import { draftInventory, trialPlan } from "../ladder/setup/draft.ts";
import { accessProblems } from "../ladder/setup/kubernetes-access.ts";
import { type LabelledNodes, readSelector } from "../ladder/setup/labelled-nodes.ts";
import { readHostFile, readPartition } from "../ladder/setup/node-sources.ts";
import { printProblems } from "./summary.ts";
import { EXIT, type Io, Terminal } from "./terminal.ts";

interface InitFlags {
  inventory: string;
  hostFile?: string;
  partition?: string;
  cluster?: string;
  profile?: string;
  transport?: string;
  user?: string;
  port?: string;
  identityFile?: string;
  knownHosts?: string;
  sshConfig?: string;
  jump?: string;
  acceptNew?: boolean;
  selector?: string;
  rackLabel?: string;
  context?: string;
  namespace?: string;
  hostImage?: string;
  loadImage?: string;
  pullSecret?: string[];
}

/** The inventory's keys that say how to reach the nodes. */
function accessOf(flags: InitFlags): { kubernetes?: { context?: string } } & Record<string, unknown> {
  const { user, port, jump, selector, context, namespace, hostImage, loadImage } = flags;
  const file = (given: string | undefined): string | undefined => (given && given !== "none" ? resolve(given) : given);
  const ifAny = <T extends object>(keys: T): T | undefined => (Object.values(keys).some(Boolean) ? keys : undefined);
  const ssh = ifAny({
    user,
    port: port && (Number(port) || port),
    identityFile: file(flags.identityFile),
    knownHosts: file(flags.knownHosts),
    config: file(flags.sshConfig),
    jump,
    hostKeys: flags.acceptNew && "accept-new",
  });
  const transport = flags.transport ?? (hostImage || (selector && !ssh) ? "kubernetes" : undefined);
  if (transport === "kubernetes" && !hostImage)
    throw new InputError("Give --host-image: any image with a shell, such as busybox.");
  const kubernetes = ifAny({ context, namespace, hostImage, loadImage, imagePullSecrets: flags.pullSecret });
  if (transport !== "kubernetes" && (selector || kubernetes) && !loadImage)
    throw new InputError(
      "Give --host-image to reach the nodes through Kubernetes, or --load-image to launch jobs there.",
    );
  return { transport, ssh, kubernetes, launcher: loadImage && { type: "kubernetes" } };
}

export async function init(io: Io, hostlist: string | undefined, flags: InitFlags): Promise<number> {
  const { inventory: path, hostFile, partition, selector, profile } = flags;
  if (existsSync(path)) throw new InputError(`${path} exists, and is never overwritten. Name another file with -i.`);
  if ([hostlist, hostFile, selector].filter(Boolean).length > 1 || !(hostlist || hostFile || selector || partition))
    throw new InputError("Give the nodes in one way: a hostlist, --host-file, --partition or --selector.");
  const terminal = new Terminal(io.stdout);
  const access = accessOf(flags);
  const plan = await withContext(trialPlan({ path, nodes: ["any"], cluster: "any", profile, access }));
  if (access.kubernetes) access.kubernetes.context = plan.kubernetes?.context;
  const refusals = await accessProblems(plan);
  printProblems(terminal, refusals);
  if (refusals.length) return EXIT.incomplete;

  const { names: nodes, racks }: LabelledNodes = selector
    ? await readSelector(plan, selector, flags.rackLabel)
    : {
        names: hostlist
          ? expandHostlist(hostlist)
          : hostFile
            ? readHostFile(hostFile)
            : await readPartition(partition ?? ""),
      };
  const cluster = flags.cluster ?? (nodes[0]?.toLowerCase().replace(/[-_.]?\d.*/, "") || "cluster");
  const { text, remarks, unreached } = await draftInventory(
    { path, nodes, cluster, profile, partition, access, racks },
    io.interrupt,
  );
  printProblems(terminal, unreached);
  for (const remark of remarks) terminal.line(["warn", remark]);
  if (!text) {
    terminal.line(
      ["fail", "No node could be read, so nothing was written."],
      access.transport === "kubernetes" ? "" : " `ladder init --help` lists the login options, such as --accept-new.",
    );
    return EXIT.incomplete;
  }
  writeFileSync(path, text, { flag: "wx" });
  terminal.line(
    `Wrote ${path}. Review it, then run: ladder doctor${path === "inventory.yaml" ? "" : ` -i ${quote(path)}`}`,
  );
  return unreached.length ? EXIT.incomplete : EXIT.passed;
}
