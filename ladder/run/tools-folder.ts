import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import pLimit from "p-limit";
import { lines } from "../../parsers/text.ts";
import { cached } from "../collections.ts";
import { InputError } from "../input-error.ts";
import { durationSeconds } from "../inventory/duration.ts";
import { type Plan, workPathOf } from "../inventory/plan.ts";
import { query } from "../probes/target.ts";
import { sha256 } from "../record/manifest.ts";
import type { Cluster } from "../remote/cluster.ts";
import { ConnectError } from "../remote/connection.ts";
import { openProcess } from "../remote/local.ts";
import { RemoteShell } from "../remote/remote-shell.ts";
import { throwIfRefused, withSession } from "../remote/sessions.ts";
import { quote } from "../remote/shell.ts";

interface Listing {
  /** In the format of `sha256sum`. */
  hashes: string;
  /** Named after its contents, so a changed folder is copied afresh and an unchanged one never again. */
  name: string;
}

function listingOf(folder: string): Listing {
  if (!existsSync(folder) || !statSync(folder).isDirectory())
    throw new InputError(`tools.folder: ${folder} is no folder`);
  const files = readdirSync(folder, { recursive: true, encoding: "utf8" }).filter((path) =>
    statSync(join(folder, path), { throwIfNoEntry: false })?.isFile(),
  );
  if (!files.length) throw new InputError(`tools.folder: ${folder} is empty`);
  const hashes = files
    .sort()
    .map((path) => `${sha256(readFileSync(join(folder, path)))}  ./${path}\n`)
    .join("");
  return { hashes, name: `tools-${sha256(hashes).slice(0, 16)}` };
}

const UPLOADS_AT_ONCE = 8;

/** Copies the inventory's folders of tools to the nodes, and checks every file's hash there on every run. */
export class ToolsFolders {
  private readonly listings = new Map<string, Listing>();
  private readonly uploads = pLimit(UPLOADS_AT_ONCE);

  /** Throws at once for a folder that is not there. */
  constructor(readonly plan: Plan) {
    for (const { tools } of Object.values(plan.specs)) if (tools.folder) this.listing(tools.folder);
  }

  private listing(folder: string): Listing {
    return cached(this.listings, folder, () => listingOf(folder));
  }

  /** The copy's path on the node. Rejects with a ConnectError. */
  async stage(cluster: Cluster, node: string, folder: string, signal?: AbortSignal): Promise<string> {
    const { hashes, name } = this.listing(folder);
    const enter = `cd && umask 077 && work=${quote(workPathOf(this.plan))} && mkdir -p "$work" && cd "$work"`;
    const intact = `printf %s ${quote(hashes)} | sha256sum -c --quiet`;
    const check = async (): Promise<{ path?: string; said?: string }> => {
      const [result] = await cluster.run(
        node,
        [query(this, "tools folder", `${enter} && cd ${name} && ${intact} && pwd`)],
        { signal },
      );
      return result?.exitCode === 0
        ? { path: lines(result.stdout).at(-1) }
        : { said: lines(result?.stderr ?? "").at(-1) };
    };
    // Checked again after the wait: where home folders are shared, another node's copy serves all.
    const copy = async (): Promise<{ path?: string; said?: string }> => {
      const found = await check();
      if (found.path || signal?.aborted) return found;
      const unpack = `${enter} && new=$(mktemp -d new.XXXXXX) && trap 'rm -rf "$new"' EXIT && tar -x --no-same-owner -f - -C "$new" && chmod 700 "$new" &&
{ (cd ${name} && ${intact}) >/dev/null 2>&1 || { rm -rf ${name} && mv -T "$new" ${name}; }; }`;
      const said = await withSession(() => this.send(cluster, node, folder, unpack, signal));
      return { ...(await check()), ...(said && { said }) };
    };
    const { path, said } = await check().then((found) => (found.path ? found : this.uploads(copy)));
    if (!path)
      throw new ConnectError("tools", `could not copy ${folder} to the node: ${said ?? "the copy does not match"}`);
    cluster.share(node, path);
    return path;
  }

  /** Streams the folder as a tar archive into a script, and returns the last complaint. */
  private async send(
    cluster: Cluster,
    node: string,
    folder: string,
    script: string,
    signal?: AbortSignal,
  ): Promise<string | undefined> {
    const encoded = Buffer.from(script).toString("base64");
    const connection = await cluster.connect(node);
    RemoteShell.closeIdle(connection);
    const channel = await connection
      .open(`sh -c 'eval "$(echo ${encoded} | base64 -d)"'`, false)
      .catch((error: Error) => {
        throwIfRefused(error.message);
        throw new ConnectError("unreachable", `unreachable: ${error.message}`);
      });
    const tar = await openProcess(["tar", "-c", "-f", "-", "-h", "-C", folder, "."], process.env);
    let said = "";
    for (const stream of [channel.stderr, tar.stderr]) {
      stream.on("data", (chunk: Buffer) => {
        said = (said + chunk).slice(-1000);
      });
    }
    channel.stdout.resume();
    tar.stdout.pipe(channel.stdin);
    const deadline = AbortSignal.any([
      AbortSignal.timeout(durationSeconds(this.plan.deadlines.benchmark) * 1000),
      ...(signal ? [signal] : []),
    ]);
    await Promise.race([channel.closed, new Promise((resolve) => deadline.addEventListener("abort", resolve))]);
    channel.close();
    tar.close();
    throwIfRefused(said);
    return lines(said).at(-1);
  }
}
