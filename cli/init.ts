import { existsSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { InputError } from "../ladder/input-error.ts";
import { expandHostlist } from "../ladder/inventory/hostlist.ts";
import { quote } from "../ladder/remote/shell.ts";
import { draftInventory } from "../ladder/setup/draft.ts";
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
}

export async function init(io: Io, hostlist: string | undefined, flags: InitFlags): Promise<number> {
  const { inventory: path, hostFile, partition, profile, transport, user, port, jump } = flags;
  if (existsSync(path)) throw new InputError(`${path} exists, and is never overwritten. Name another file with -i.`);
  if (hostlist ? hostFile : !hostFile && !partition)
    throw new InputError("Give the nodes in one way: a hostlist, --host-file or --partition.");
  const nodes = hostlist
    ? expandHostlist(hostlist)
    : hostFile
      ? readHostFile(hostFile)
      : await readPartition(partition ?? "");
  const file = (given: string | undefined): string | undefined => (given && given !== "none" ? resolve(given) : given);
  const ssh = {
    user,
    port: port && (Number(port) || port),
    identityFile: file(flags.identityFile),
    knownHosts: file(flags.knownHosts),
    config: file(flags.sshConfig),
    jump,
    hostKeys: flags.acceptNew && "accept-new",
  };
  const access = { transport, ssh: Object.values(ssh).some(Boolean) ? ssh : undefined };
  const cluster = flags.cluster ?? (nodes[0]?.toLowerCase().replace(/[-_.]?\d.*/, "") || "cluster");
  const { text, remarks, unreached } = await draftInventory(
    { path, nodes, cluster, profile, partition, access },
    io.interrupt,
  );

  const terminal = new Terminal(io.stdout);
  printProblems(terminal, unreached);
  for (const remark of remarks) terminal.line(["warn", remark]);
  if (!text) {
    terminal.line(
      ["fail", "No node could be read, so nothing was written."],
      " `ladder init --help` lists the login options, such as --accept-new.",
    );
    return EXIT.incomplete;
  }
  writeFileSync(path, text, { flag: "wx" });
  terminal.line(
    `Wrote ${path}. Review it, then run: ladder doctor${path === "inventory.yaml" ? "" : ` -i ${quote(path)}`}`,
  );
  return unreached.length ? EXIT.incomplete : EXIT.passed;
}
