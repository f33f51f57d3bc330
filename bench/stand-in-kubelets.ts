// Kubelets for simulated nodes: they register them, say that their pods run, and serve `exec` with a local shell.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import { Agent, createServer, request } from "node:https";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { type WebSocket, WebSocketServer } from "ws";
import type { Hardware } from "../fixtures/hardware.ts";

const ADDRESS = "198.18.255.1";
const PORT = 10_250;

/** The first byte of each message names its stream. */
const STREAM = { stdin: 0, stdout: 1, stderr: 2, status: 3 };

function execute(socket: WebSocket, env: Record<string, string>): void {
  const shell = spawn("sh", ["-s"], { env });
  const send = (stream: number, bytes: Buffer): void => socket.send(Buffer.concat([Buffer.of(stream), bytes]));
  shell.stdin.on("error", () => {});
  socket.on("error", () => {});
  socket.on("message", (bytes: Buffer) =>
    bytes[0] === STREAM.stdin ? shell.stdin.write(bytes.subarray(1)) : shell.stdin.end(),
  );
  for (const name of ["stdout", "stderr"] as const)
    shell[name].on("data", (bytes: Buffer) => send(STREAM[name], bytes));
  socket.on("close", () => shell.stdout.destroy());
  shell.on("close", () => {
    send(STREAM.status, Buffer.from(JSON.stringify({ status: "Success" })));
    socket.close();
  });
}

export class StandInKubelets {
  private readonly agent: Agent;
  private readonly nodeOf = new Map<string, string>();
  private readonly tls: { key: Buffer; cert: Buffer };

  /** `folder` is the control plane's. */
  constructor(
    folder: string,
    private readonly hardware: Hardware,
  ) {
    this.tls = { key: readFileSync(join(folder, "key.pem")), cert: readFileSync(join(folder, "cert.pem")) };
    this.agent = new Agent({ ca: this.tls.cert, keepAlive: true, maxSockets: 16 });
  }

  async start(): Promise<void> {
    const server = createServer(this.tls).listen(PORT, ADDRESS);
    new WebSocketServer({ server }).on("connection", (socket, { url = "" }) =>
      execute(socket, this.hardware.environment(this.nodeOf.get(url.split("/")[3] ?? "") ?? "")),
    );
    const resources = { "nvidia.com/gpu": 8, "rdma/ib": 63 };
    const status = {
      addresses: [{ type: "InternalIP", address: ADDRESS }],
      daemonEndpoints: { kubeletEndpoint: { Port: PORT } },
      conditions: [{ type: "Ready", status: "True" }],
      capacity: resources,
    };
    await Promise.all(
      this.hardware.nodes.map(({ name }) => this.call("POST", "nodes", { metadata: { name }, status })),
    );
    await this.watchPods();
  }

  /** The API server ends a watch whose reader falls behind. The next one begins with all pods as they are. */
  private async watchPods(): Promise<void> {
    const events = createInterface(await this.send("GET", "pods?watch=1&resourceVersion=0&timeoutSeconds=86400"));
    events.on("line", (line) => {
      const { type, object: pod } = JSON.parse(line);
      if (type !== "ADDED" && type !== "MODIFIED") return;
      const path = `namespaces/${pod.metadata.namespace}/pods/${pod.metadata.name}`;
      if (pod.metadata.deletionGracePeriodSeconds) void this.call("DELETE", `${path}?gracePeriodSeconds=0`);
      if (this.nodeOf.has(pod.metadata.name)) return;
      this.nodeOf.set(pod.metadata.name, pod.spec.nodeName);
      const [{ name, image }] = pod.spec.containers;
      const containerStatuses = [{ name, image, imageID: `sha256:${"0".repeat(64)}`, state: { running: {} } }];
      void this.call("PATCH", `${path}/status`, { status: { phase: "Running", containerStatuses } });
    });
    events.on("close", () => {
      console.log("       The API server ended the stand-in kubelets' watch; they open another.");
      void this.watchPods();
    });
  }

  private async call(method: string, path: string, body?: object): Promise<void> {
    const response = await this.send(method, path, body);
    const said = await text(response);
    if (Number(response.statusCode) >= 400 && response.statusCode !== 404)
      throw new Error(`${method} ${path}: ${said}`);
  }

  private async send(method: string, path: string, body?: object): Promise<IncomingMessage> {
    const type = method === "PATCH" ? "application/merge-patch+json" : "application/json";
    const headers = { authorization: "Bearer token-of-admin", "content-type": type };
    const sent = request(`https://${ADDRESS}:6443/api/v1/${path}`, { method, headers, agent: this.agent });
    return (await once(sent.end(body && JSON.stringify(body)), "response"))[0];
  }
}
