import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import type { Options, ProcessOutput } from "zx/core";
import type { Plan } from "../inventory/plan.ts";
import type { Channel, Transport } from "./connection.ts";
import { quote } from "./shell.ts";

/** zx on the POSIX shell, silent, with failures as values. It is loaded when first used, and many runs never do. */
export function local(options: Partial<Options> = {}) {
  return async (pieces: TemplateStringsArray, ...words: unknown[]): Promise<ProcessOutput> => {
    const { $ } = await import("zx/core");
    return $({ shell: "/bin/sh", prefix: "", quote, quiet: true, nothrow: true, ...options })(pieces, ...words);
  };
}

/** This machine's environment, for a program that logs in to the nodes. It has no use for the BMCs' passwords. */
export function programEnv({ nodes }: Pick<Plan, "nodes">): NodeJS.ProcessEnv {
  const passwords = new Set(nodes.map((node) => node.bmc?.passwordEnv));
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !passwords.has(name)));
}

/**
 * A local process as a channel. It has its own process group, so that Ctrl-C reaches only the controller, which
 * then ends it in order.
 */
export async function openProcess(words: string[], env: NodeJS.ProcessEnv): Promise<Channel> {
  const child = spawn("/bin/sh", ["-c", 'exec "$@"', "sh", ...words], { env, detached: true });
  await once(child, "spawn");
  const { stdin, stdout, stderr } = child;
  stdin.on("error", () => {});
  return {
    stdin,
    stdout,
    stderr,
    closed: new Promise((resolve) => child.once("close", resolve).once("error", resolve)),
    close() {
      for (const stream of [stdin, stdout, stderr]) stream.destroy();
      // An ssh would otherwise hold its session for as long as anything on the host has the output open.
      child.kill();
      child.unref();
    },
  };
}

/** Without noDelay, each SSH command waits some 40 ms for Nagle's algorithm. */
export async function connectTcp(host: string, port: number, seconds: number): Promise<Socket> {
  const socket = connect({ host, port, noDelay: true });
  try {
    await once(socket, "connect", { signal: AbortSignal.timeout(seconds * 1000) });
    return socket;
  } catch (error) {
    socket.destroy();
    const { name, code, message } = error as NodeJS.ErrnoException;
    const known = {
      ECONNREFUSED: "connection refused",
      ENOTFOUND: "the name does not resolve",
      EAI_AGAIN: "the name does not resolve",
    };
    throw new Error(
      name === "AbortError" ? `no answer in ${seconds} s` : (known[code as keyof typeof known] ?? message),
    );
  }
}

/** Runs the gates on this machine. */
export function localTransport(env: NodeJS.ProcessEnv, connectSeconds: number): Transport {
  return {
    connect: async () => ({
      open: (command) => openProcess(["sh", "-c", command], env),
      reach: (host, port) => connectTcp(host, port, connectSeconds),
      alive: () => true,
      close() {},
    }),
    async close() {},
  };
}
