import { Command, CommanderError, Option } from "commander";
import { InputError } from "../ladder/input-error.ts";
import { VERSION } from "../ladder/package-files.ts";
import { EXIT, type Io, Terminal } from "./terminal.ts";

const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

function withExamples(command: Command, ...examples: string[]): Command {
  return command.addHelpText("after", `\nExamples:\n${examples.map((example) => `  ladder ${example}`).join("\n")}`);
}

function withRunOptions(command: Command): Command {
  return command
    .option("--gate <id>", "run this gate, whatever its state (repeatable)", repeated)
    .option("--nodes <hostlist>", "only these nodes")
    .option("--keep-going", "let healthy nodes climb on past a failure")
    .option("--all", "measure everything again")
    .option("--note <text>", "record a repair of the nodes that --nodes names, or why the inventory was edited")
    .option("--baseline <dir>", "compare speeds with this earlier acceptance")
    .option("--watch <duration>", "hold recheck open for new errors, such as 30m")
    .option("--soak <duration>", "burn in for this long, such as 72h; later runs in the folder finish it")
    .addOption(new Option("--detach", "go on in the background").conflicts(["dryRun", "serve"]))
    .option("--dry-run", "print the commands, and contact no node")
    .option("--no-pdf", "write the HTML report and the exports only")
    .option("--json", "print one JSON document; progress goes to stderr");
}

/** Each command's code is loaded only when it runs, which keeps `status` and `--help` quick. */
function buildProgram(io: Io, finish: (code: number) => void): Command {
  const program = new Command("ladder")
    .description("Decides whether a GPU cluster is fit to hand over.")
    .version(VERSION)
    .exitOverride()
    .configureOutput({ writeOut: (text) => io.stdout.write(text), writeErr: (text) => io.stderr.write(text) })
    .addHelpText("after", "\nExit codes: 0 passed, 1 failed, 2 bad usage or input, 3 incomplete.");
  withExamples(program, "demo", "init 'gpu[001-064]'", "doctor", "run");
  const command = (usage: string, description: string, ...examples: string[]): Command =>
    withExamples(program.command(usage).description(description), ...examples);
  const inventory = ["-i, --inventory <file>", "the inventory", "inventory.yaml"] as const;
  const again = ["--again <hostlist>", "upgrade these again: they failed, or their upgrade's end is unknown"] as const;
  const json = ["--json", "print one JSON document"] as const;

  const run = command(
    "run",
    "climb the ladder: do what is outstanding, and write the reports",
    "run",
    "run --soak 72h --detach",
    "run --gate ibstat --nodes gpu017 --note INC-4411",
    "run --out rollout --baseline acceptance --nodes 'gpu[001-016]' --watch 30m",
  );
  withRunOptions(run.option(...inventory).option("--out <dir>", "the acceptance folder", "acceptance")).action(
    async (flags) => finish(await (await import("./run.ts")).run(io, flags)),
  );

  command(
    "check",
    "are the nodes healthy now? No load, no lock and no record; one line for each fault",
    "check",
    "check --local --allow-unmeasured -i /etc/gpu-ladder/inventory.yaml",
    "check --prometheus /var/lib/node_exporter/gpu-ladder.prom",
  )
    .option(...inventory)
    .option("--nodes <hostlist>", "only these nodes")
    .option("--local", "only this machine, with no login")
    .option("--deadline <duration>", "the time for the whole check", "30s")
    .option("--allow-unmeasured", "exit 0 where something could not be measured, unless a tool hung or broke")
    .option("--prometheus <file>", "also write a textfile for node_exporter")
    .option(...json)
    .action(async (flags) => finish(await (await import("./check.ts")).check(io, flags)));

  command(
    "rollout",
    "upgrade the nodes batch by batch, as the inventory's `rollout` says; the same command carries on",
    "rollout --baseline acceptance --dry-run",
    "rollout --baseline acceptance --detach",
    "rollout --baseline acceptance --again gpu017",
  )
    .option(...inventory)
    .option("--baseline <dir>", "the acceptance from before; a node that it does not cover is measured first")
    .option("--out <dir>", "the rollout's folder", "rollout")
    .option("--nodes <hostlist>", "only these nodes")
    .option(...again)
    .option("--dry-run", "print the batches, the commands and an estimate of the time; contact no node")
    .option("--yes", "do not ask")
    .addOption(new Option("--detach", "go on in the background").conflicts("dryRun"))
    .option("--no-pdf", "write the HTML report and the exports only")
    .option("--json", "print one JSON document; progress goes to stderr")
    .action(async (flags) => finish(await (await import("./rollout.ts")).rollout(io, flags)));

  command(
    "status <dir>",
    "the verdict so far, and the command that finishes the job",
    "status acceptance",
    "status acceptance --nodes gpu017",
    "status acceptance --failed",
    "status acceptance -i inventory.yaml",
  )
    .option("-i, --inventory <file>", "judge by this inventory, without recording it")
    .option("--nodes <hostlist>", "only these nodes, with their history")
    .addOption(new Option("--failed", "print only the failed nodes, as a hostlist").conflicts(["passed", "json"]))
    .addOption(new Option("--passed", "print only the accepted nodes, as a hostlist").conflicts("json"))
    .option("--follow", "show the run that is under way until it ends, and then its verdict")
    .option("--expand", "with --failed or --passed: one name on each line")
    .option(...json)
    .action(async (folder, flags) => finish(await (await import("./status.ts")).status(io, folder, flags)));

  command(
    "worklist <dir>",
    "the open repairs, in the order of a walk through the racks",
    "worklist acceptance",
    "worklist acceptance --html > worklist.html",
  )
    .option("--nodes <hostlist>", "only these nodes")
    .addOption(new Option("--csv", "print it as CSV").conflicts(["html", "json"]))
    .addOption(new Option("--html", "print it as a page for paper").conflicts("json"))
    .option(...json)
    .action(async (folder, flags) => finish(await (await import("./worklist.ts")).worklist(io, folder, flags)));

  command(
    "bundle <dir>",
    "one archive about some nodes, for a vendor's case",
    "bundle acceptance --nodes gpu017 --out gpu017.tar.gz --collect",
  )
    .requiredOption("--nodes <hostlist>", "the nodes that the case is about")
    .requiredOption("--out <file>", "the archive to write, as .tar.gz")
    .option("--collect", "add nvidia-bug-report.sh, the whole kernel log and the BMC's event log from the nodes")
    .option("-i, --inventory <file>", "with --collect: reach the nodes by this inventory (default: the last recorded)")
    .option(...json)
    .action(async (folder, flags) => finish(await (await import("./bundle.ts")).bundle(io, folder, flags)));

  command("stop <dir>", "end the run that is under way there, with a report", "stop acceptance").action(
    async (folder) => finish(await (await import("./stop.ts")).stop(io, folder)),
  );

  command(
    "note <dir> <text>",
    "record a repair or an explanation; contacts no node",
    "note acceptance --nodes gpu017 'Cable replaced, INC-4411'",
    "note acceptance 'Spine 2 restarted during the run'",
  )
    .option("--nodes <hostlist>", "the nodes whose failures it explains (default: only failures that blame no node)")
    .option(...json)
    .action(async (folder, text, flags) => finish(await (await import("./note.ts")).note(io, folder, text, flags)));

  command(
    "report <dir>",
    "render a new revision of the reports, without the cluster",
    "report acceptance",
    "report acceptance -i inventory.yaml --note 'waiver agreed'",
  )
    .option("-i, --inventory <file>", "record this edited inventory first")
    .option("--note <text>", "with -i: why it was edited")
    .option("--no-pdf", "write the HTML report and the exports only")
    .option(...json)
    .action(async (folder, flags) => finish(await (await import("./report.ts")).report(io, folder, flags)));

  command(
    "compare <before> <after>",
    "what changed between two acceptances, and what got slower",
    "compare acceptance rollout",
    "compare acceptance rollout --nodes 'gpu[001-016]' --tolerance 3",
  )
    .option("--nodes <hostlist>", "only these nodes")
    .option("--tolerance <percent>", "the drop that is no regression yet (default: the inventory's)")
    .option(...json)
    .action(async (before, after, flags) => finish((await import("./compare.ts")).compare(io, before, after, flags)));

  command("sign <dir>", "sign the latest revision's digest with an SSH key", "sign acceptance --key ~/.ssh/id_ed25519")
    .requiredOption("--key <file>", "the private key, or the public one of a key in your agent")
    .option(...json)
    .action(async (folder, flags) => finish((await import("./sign.ts")).sign(io, folder, flags)));

  command(
    "verify <dir>",
    "check evidence and reports against their hashes",
    "verify acceptance",
    "verify acceptance --signers allowed_signers",
  )
    .option(
      "--signers <file>",
      "all who must have signed, each as a name and a public key (ssh-keygen's allowed signers)",
    )
    .option(...json)
    .action(async (folder, flags) => finish((await import("./verify.ts")).verify(io, folder, flags)));

  command(
    "judge <tool> <file>",
    "judge the saved output of one tool",
    "judge nvidia-smi smi.xml --profile hgx-h100",
    "judge nccl all_reduce.log",
  )
    .addHelpText(
      "after",
      "\nTools: nvidia-smi (-q -x), nvlink (-s), topo (-m), ibstat, device-query, bandwidth-test,\nnvbandwidth, p2p, nccl (table, log or both), kernel-log, dcgm (diag, with or without -j),\ngpu-burn, mlxlink, ibnetdiscover, ib-write-bw\n\nThe output may be of several hosts, and come from pdsh, clush, srun -l, mpirun --tag-output or kubectl logs.",
    )
    .option("--profile <name>", "the platform whose limits apply")
    .option(...json)
    .action(async (tool, file, flags) => finish((await import("./judge.ts")).judge(io, tool, file, flags)));

  command(
    "init [hostlist]",
    "draft an inventory from live nodes",
    "init 'gpu[001-064]' --user ops --accept-new",
    "init --host-file hosts.txt --jump bastion",
    "init --partition gpu",
    "init --selector nvidia.com/gpu.present=true --host-image busybox --load-image IMAGE",
  )
    .option("-i, --inventory <file>", "the file to write", "inventory.yaml")
    .option("--host-file <file>", "take the nodes from a file, one name or hostlist on each line")
    .option("--partition <name>", "take the nodes from a Slurm partition, and launch with srun")
    .option("--selector <labels>", "take the nodes from Kubernetes by their labels")
    .option("--rack-label <label>", "with --selector: the label that names a node's rack, if it is not recognised")
    .option("--cluster <name>", "the cluster's name")
    .option("--profile <name>", "the platform, if it is not recognised")
    .option("--user <name>", "the login")
    .option("--port <number>", "the SSH port")
    .option("--identity-file <file>", "the private key")
    .option("--known-hosts <file>", "the known_hosts file")
    .option("--accept-new", "record unknown host keys; a changed one is still refused")
    .option("--jump <host>", "a bastion, as [USER@]HOST[:PORT]")
    .option("--ssh-config <file>", "the OpenSSH client configuration (default: ~/.ssh/config)")
    .option("--context <name>", "the Kubernetes context (default: the current one)")
    .option("--namespace <name>", "the namespace of the pods (default: gpu-ladder)")
    .option("--host-image <image>", "reach the nodes through pods of this image, which needs only a shell")
    .option("--load-image <image>", "apply load in pods of this image")
    .option("--pull-secret <name>", "a Secret for pulling them (repeatable)", repeated)
    .addOption(
      new Option("--transport <kind>", "how commands reach the nodes").choices([
        "ssh",
        "openssh",
        "local",
        "kubernetes",
      ]),
    )
    .action(async (hostlist, flags) => finish(await (await import("./init.ts")).init(io, hostlist, flags)));

  command(
    "doctor",
    "list all missing access and tools at once, and try a job of a few bytes",
    "doctor",
    "doctor -i su-02.yaml",
    "doctor --role | kubectl apply -f -",
  )
    .option(...inventory)
    .option("--role [user]", "only print the Kubernetes namespace and the least Role for a user (default: you)")
    .option(...json)
    .action(async (flags) => finish(await (await import("./doctor.ts")).doctor(io, flags)));

  const demo = command(
    "demo",
    "run against a simulated cluster on this machine",
    "demo",
    "demo --out demo --inject rail-down@node03",
    "demo --out demo --nodes node03 --note 'cable replaced'",
    "demo --out demo --serve",
    "demo --rollout --inject firmware-regression@node07",
  )
    .option("--out <dir>", "the acceptance folder; the same one continues it (default: a new one in demo-runs)")
    .option("--profile <name>", "the platform (default: hgx-h100)")
    .option("--size <nodes>", "how many nodes (default: 8, or 12 with --rollout)")
    .option("--fabric <kind>", "infiniband (the default) or roce")
    .option("--inject <fault@nodes>", "a fault on a node, a hostlist or all (repeatable)", repeated)
    .option("--faults", "list the faults")
    .addOption(
      new Option("--rollout", "take a baseline, and roll out a new VBIOS; faults come with the upgrade").conflicts([
        "gate",
        "keepGoing",
        "all",
        "note",
        "baseline",
        "soak",
      ]),
    )
    .addOption(new Option(...again).implies({ rollout: true }))
    .addOption(new Option("--yes").hideHelp())
    .option("--serve", "only keep the cluster up, for trying the other commands");
  withRunOptions(demo).action(async (flags) => finish(await (await import("./demo.ts")).demo(io, flags)));
  return program;
}

const SYSTEM_ERRORS: Record<string, string> = {
  ENOSPC: "The disk is full. What was stored so far is kept: free some space, and run the command again.",
  EDQUOT: "The disk quota is used up. What was stored so far is kept: free some space, and run the command again.",
};

export async function main(args: string[], io: Io): Promise<number> {
  let code = EXIT.passed;
  try {
    await buildProgram({ ...io, args }, (given) => {
      code = given;
    }).parseAsync(args, { from: "user" });
    return code;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.passed : EXIT.usage;
    const { code: errno, syscall, message, stack } = error as NodeJS.ErrnoException;
    const isInput =
      error instanceof InputError || ["EACCES", "ENOENT", "ENOTDIR", "EROFS", "EEXIST"].includes(errno ?? "");
    new Terminal(io.stderr).line(
      isInput || syscall ? (SYSTEM_ERRORS[errno ?? ""] ?? message) : `ladder failed, which is a bug:\n${stack}`,
    );
    // Never 1, which would say that the cluster failed.
    return isInput ? EXIT.usage : EXIT.incomplete;
  }
}
