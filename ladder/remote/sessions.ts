import { setTimeout as sleep } from "node:timers/promises";
import { ConnectError } from "./connection.ts";

/** sshd frees a session a moment after its channel has closed, and a hardened one may allow only one. */
const RETRY_MS = [50, 200, 1000, 2000, 4000];

/** Throws if `said` is how node-ssh or ssh tells of a session that sshd would not open. */
export function throwIfRefused(said: string): void {
  if (/Channel open failure|Session open refused by peer/.test(said))
    throw new ConnectError("no-session", "sshd refuses to open another session");
}

/** Tries again for as long as the session is refused, and so nothing has started. */
export async function withSession<T>(work: () => Promise<T>): Promise<T> {
  for (const ms of RETRY_MS) {
    try {
      return await work();
    } catch (error) {
      if ((error as ConnectError).kind !== "no-session") throw error;
      await sleep(ms);
    }
  }
  return work();
}
