import type { Duplex, Readable, Writable } from "node:stream";

/** A command running on a host. */
export interface Channel {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  /** Settles when the command has ended or the connection is gone. For a local process it gives the exit code. */
  closed: Promise<unknown>;
  close(): void;
}

export interface ShellListener {
  data(stream: "stdout" | "stderr", chunk: Buffer): void;
  /** `cause` is there if the connection knows why it ended. */
  closed(cause?: ConnectError): void;
}

/** Where one batch's script runs. */
export interface Shell {
  run(script: string, listener: ShellListener): void;
  /** Ends the running command, and then the script. */
  interrupt(): void;
  /** Only where output may arrive long after it was printed. Resolves once all that was printed by now has arrived. */
  catchUp?(): Promise<void>;
  /** `clean`: the batch ran to its end, and left no process behind. */
  end(how: "clean" | "finished" | "unfinished"): void;
}

/** What a scheduler would give a job on a node. Null is for a resource that the node does not know. */
export interface Offer {
  gpus: { name: string; offered: number | null };
  rdma: { name: string; offered: number | null; needed: number }[];
}

/** A login on one host, or a pod on it. */
export interface Connection {
  /** Where a batch is not simply written to a shell that `open` starts. A brief one only asks. */
  shell?(isBrief: boolean): Shell;
  /** Why it is no longer alive, if that is known. */
  loss?(): ConnectError | undefined;
  open(command: string, forwardAgent: boolean): Promise<Channel>;
  /** A TCP connection made from where this host is reached: its bastion, or this machine. */
  reach(host: string, port: number): Promise<Duplex>;
  alive(): boolean;
  close(): void;
}

export interface Endpoint {
  name: string;
  address?: string;
  port?: number;
  user?: string;
}

export interface Transport {
  connect(endpoint: Endpoint): Promise<Connection>;
  close(): Promise<void>;
}

export type ConnectFailure =
  | "unknown-key"
  | "changed-key"
  | "login"
  | "unreachable"
  | "no-forwarding"
  | "no-session"
  | "no-command"
  | "setup"
  | "scheduler"
  | "tools";

const ADVICE: Record<ConnectFailure, string> = {
  "unknown-key": "Add the key to known_hosts, or set ssh.hostKeys to accept-new for freshly imaged nodes.",
  "changed-key":
    "If the node was reimaged, remove its old key with ssh-keygen -R. If not, find out what answers there.",
  login:
    "Check the user and the key. Certificates need `transport: openssh`, and a bastion's second factor needs a terminal too.",
  unreachable: "Check that the node is powered on, that sshd runs, and its address and port.",
  "no-forwarding": "Allow TCP forwarding for this user on the bastion, or run the ladder there.",
  "no-session": "Raise MaxSessions in its sshd_config. A launcher's host needs the default of 10.",
  "no-command":
    "See that `ssh NODE true` returns at once. Look at login scripts, the home folder's mount, and sshd's limits.",
  tools: "Check the space and the permissions of `workFolder` on the node.",
  scheduler: "Remove the cause that it gives, and run again.",
  setup: "Correct the inventory's ssh section or your OpenSSH configuration.",
};

export class ConnectError extends Error {
  readonly advice: string;
  /** What a finding names as the place of the trouble. */
  readonly part: string = "ssh";

  constructor(
    readonly kind: ConnectFailure,
    message: string,
    /** Whether trying again at once may help, as when sshd sheds a burst of logins. */
    readonly transient = false,
  ) {
    super(message);
    this.advice = ADVICE[kind];
  }
}

/** Whether a signal was aborted by a time limit. Nothing then waits to see a command end. */
export function isOutOfTime(signal: AbortSignal | undefined): boolean {
  return signal?.reason?.name === "TimeoutError";
}
