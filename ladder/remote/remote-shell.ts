import type { Channel, Connection, Shell, ShellListener } from "./connection.ts";

/** The one shell that each connection keeps waiting. */
const idle = new WeakMap<Connection, RemoteShell>();

/**
 * A POSIX shell on a host, reading batches from its input. It is kept from one to the next, which spares each gate a
 * new session and the user's login scripts.
 */
export class RemoteShell implements Shell {
  private listener?: ShellListener;
  private usable = true;

  private constructor(
    private readonly connection: Connection,
    private readonly channel: Channel,
    private readonly forwardsAgent: boolean,
  ) {
    // Output between batches is from something that was left running, and must not reach the next one's evidence.
    for (const stream of ["stdout", "stderr"] as const)
      channel[stream].on("data", (chunk: Buffer) => (this.listener ? this.listener.data(stream, chunk) : this.close()));
    void channel.closed.then(() => {
      this.usable = false;
      this.listener?.closed();
    });
  }

  static async take(connection: Connection, forwardAgent: boolean): Promise<RemoteShell> {
    const waiting = idle.get(connection);
    if (waiting?.usable && !forwardAgent) {
      idle.delete(connection);
      return waiting;
    }
    waiting?.close();
    // The login shell may be csh or fish, so it gets the simplest of commands.
    return new RemoteShell(connection, await connection.open("exec sh -s", forwardAgent), forwardAgent);
  }

  static closeIdle(connection: Connection): void {
    idle.get(connection)?.close();
  }

  run(script: string, listener: ShellListener): void {
    this.listener = listener;
    if (this.usable) this.channel.stdin.write(script);
    else listener.closed();
  }

  /** Closes the lifeline, which ends the running command and then the shell. */
  interrupt(): void {
    this.usable = false;
    this.channel.stdin.end();
  }

  end(how: Parameters<Shell["end"]>[0]): void {
    this.listener = undefined;
    if (how !== "clean" || !this.usable || this.forwardsAgent || idle.get(this.connection)?.usable) this.close();
    else idle.set(this.connection, this);
  }

  private close(): void {
    this.listener = undefined;
    this.usable = false;
    this.channel.close();
  }
}
