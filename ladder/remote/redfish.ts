import { once } from "node:events";
import { readFileSync } from "node:fs";
import { Agent, get, type IncomingMessage, type RequestOptions } from "node:http";
import { isIP } from "node:net";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { connect, createSecureContext, type SecureContext, type TLSSocket } from "node:tls";
import { isSpareImage, MANAGES, type Managed, parseRedfishPage, parseRedfishSerial } from "../../parsers/redfish.ts";
import { cached } from "../collections.ts";
import type { PlanNode } from "../inventory/plan.ts";
import { type Evidence, MOST_OUTPUT_BYTES } from "./batch.ts";
import type { Connection } from "./connection.ts";
import { onAbort } from "./on-abort.ts";

type Bmc = NonNullable<PlanNode["bmc"]>;

export const FIRMWARE_INVENTORY = "/redfish/v1/UpdateService/FirmwareInventory";
const SYSTEMS = "/redfish/v1/Systems";
const MOST_ENTRIES = 2000;
/** The pauses before a request that the BMC was too busy for is repeated, where it names none itself. */
const BUSY_WAITS_SECONDS = [1, 2, 4, 8];

/** A BMC that does not say is taken to manage one system. A GPU baseboard is listed as a system, and is no node. */
async function readManaged(address: string, fetch: (link: string) => Promise<string>): Promise<Managed> {
  const managed: Managed = { address, systems: 1, serial: null };
  try {
    const hosts = parseRedfishPage(await fetch(SYSTEMS)).links.filter(
      (link) => link.startsWith(`${SYSTEMS}/`) && !/HGX|Baseboard/i.test(link),
    );
    managed.systems = hosts.length || 1;
    if (hosts[0]) managed.serial = parseRedfishSerial(await fetch(hosts[0]));
  } catch {
    // The firmware inventory was read, and stands.
  }
  return managed;
}

/** A BMC's firmware inventory as evidence: one entry's JSON on each line, or on stderr why it could not be read. */
export async function readFirmwareInventory(
  bmc: Bmc,
  reach: Connection["reach"],
  seconds: number,
  stop: AbortSignal,
): Promise<Evidence> {
  const began = Date.now();
  const script = `GET https://${bmc.address}${FIRMWARE_INVENTORY}, then each entry`;
  const evidence: Evidence = {
    name: "redfish",
    script,
    stdout: "",
    stderr: "",
    ending: "exit",
    exitCode: 0,
    startedAt: new Date(began).toISOString(),
    ms: 0,
  };
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  // A signal remembers all that were derived from it, and the run's own lasts for a soak's millions of requests.
  const stopped = new AbortController();
  const abort = (): void => stopped.abort();
  const stopListening = onAbort(stop, abort);
  if (stop.aborted) abort();
  try {
    const origin = new URL(`https://${bmc.address?.replace(/^https:\/\//, "")}`);
    const auth = credentials(bmc);
    // The certificate is checked before a request, and with it the password, is written.
    agent.createConnection = (_, done) => {
      secure(origin, bmc, reach, seconds).then(
        (socket) => done?.(null, socket),
        (error: Error) => done?.(error, undefined as unknown as Duplex),
      );
      return undefined;
    };
    const fetch = (link: string): Promise<string> => {
      const url = new URL(link, origin);
      if (url.origin !== origin.origin) throw new Error(`the BMC links to another host, ${url.host}`);
      return request(url, agent, auth, AbortSignal.any([stopped.signal, AbortSignal.timeout(seconds * 1000)]));
    };
    for (const link of await listEntries(fetch)) {
      if (!isSpareImage(link.split("/").at(-1) ?? ""))
        evidence.stdout += `${(await fetch(link)).replace(/\s*[\r\n]\s*/g, "")}\n`;
      if (evidence.stdout.length > MOST_OUTPUT_BYTES) throw new Error("the BMC's answers are too long");
    }
    evidence.stdout += `${MANAGES}${JSON.stringify(await readManaged(origin.host, fetch))}\n`;
  } catch (error) {
    const { name, message } = error as Error;
    Object.assign(evidence, {
      exitCode: 1,
      stderr: name === "AbortError" ? `the BMC did not answer in ${seconds} s` : message,
    });
  }
  stopListening();
  agent.destroy();
  return { ...evidence, ms: Date.now() - began };
}

function credentials({ user, passwordEnv }: Bmc): string | undefined {
  if (!passwordEnv) return undefined;
  const password = process.env[passwordEnv];
  if (!password) throw new Error(`${passwordEnv} is not set`);
  return `${user ?? ""}:${password}`;
}

async function listEntries(fetch: (link: string) => Promise<string>): Promise<string[]> {
  const links = new Set<string>();
  let declared: number | null = null;
  let next: string | null = FIRMWARE_INVENTORY;
  while (next) {
    const page = parseRedfishPage(await fetch(next));
    const before = links.size;
    for (const link of page.links) links.add(link);
    declared ??= page.declaredCount;
    next = links.size > before ? page.nextLink : null;
    if (links.size > MOST_ENTRIES) throw new Error(`the BMC lists more than ${MOST_ENTRIES} entries`);
  }
  if (declared !== null && links.size < declared)
    throw new Error(`the BMC declares ${declared} entries and lists ${links.size}`);
  return [...links];
}

/** By the file of trusted certificates. */
const CONTEXTS = new Map<string | undefined, SecureContext>();

async function secure(origin: URL, bmc: Bmc, reach: Connection["reach"], seconds: number): Promise<TLSSocket> {
  const host = origin.hostname.replace(/^\[|\]$/g, "");
  const secureContext = cached(CONTEXTS, bmc.ca, () => createSecureContext({ ca: bmc.ca && readFileSync(bmc.ca) }));
  const plain = await reach(host, Number(origin.port || 443));
  const socket = connect({
    socket: plain,
    host,
    servername: isIP(host) ? undefined : host,
    secureContext,
    rejectUnauthorized: false,
  });
  socket.on("error", () => {}).on("close", () => plain.destroy());
  try {
    await once(socket, "secureConnect", { signal: AbortSignal.timeout(seconds * 1000) });
    const seen = socket.getPeerCertificate().fingerprint256;
    const bare = (fingerprint: string): string => fingerprint.replaceAll(":", "").toLowerCase();
    if (bmc.fingerprint ? bare(seen) === bare(bmc.fingerprint) : socket.authorized) return socket;
    const why = bmc.fingerprint
      ? "is not the pinned one"
      : `is not trusted (${socket.authorizationError}): set bmc.ca or bmc.fingerprint`;
    throw new Error(`the BMC's certificate ${why}. Its SHA-256 fingerprint is ${seen}`);
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

/** A BMC may close a kept connection just as it is used again. Then the request goes out on a new one. */
function ask(options: RequestOptions): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    const sent = get(options, resolve).on("error", (error: NodeJS.ErrnoException) => {
      if (sent.reusedSocket && ["ECONNRESET", "EPIPE"].includes(error.code ?? "")) resolve(ask(options));
      else reject(error);
    });
  });
}

/** Only a busy BMC is asked again: BMCs lock an account after a few refusals. An error's body is not kept, as it may echo the request. */
async function request(url: URL, agent: Agent, auth: string | undefined, signal: AbortSignal): Promise<string> {
  const options = {
    agent,
    auth,
    signal,
    path: url.pathname + url.search,
    headers: { host: url.host, accept: "application/json" },
  };
  let response = await ask(options);
  for (const seconds of BUSY_WAITS_SECONDS) {
    if (response.statusCode !== 503 && response.statusCode !== 429) break;
    const asked = Number(response.resume().headers["retry-after"]);
    await sleep(Math.min(asked >= 0 ? asked : seconds, 3600) * 1000, undefined, { signal });
    response = await ask(options);
  }
  if (response.statusCode !== 200) response.resume();
  if (response.statusCode === 401) throw new Error("the BMC refused the login (401); it was not tried again");
  if (response.statusCode !== 200) throw new Error(`the BMC answered ${response.statusCode} for ${url.pathname}`);
  let body = "";
  for await (const chunk of response.setEncoding("utf8")) {
    body += chunk;
    if (body.length > MOST_OUTPUT_BYTES) throw new Error("the BMC's answer is too long");
  }
  return body;
}
