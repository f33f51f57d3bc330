import ssh2, { type IdentityCallback, type ParsedKey } from "ssh2";
import { distinct } from "../collections.ts";

/** The user's agent, offering the named keys first, or only those. One that cannot be reached simply has no keys. */
export class ChoosingAgent extends ssh2.OpenSSHAgent {
  constructor(
    socket: string,
    private readonly named: (ParsedKey | Error | null)[],
    private readonly only: boolean,
  ) {
    super(socket);
  }

  override getIdentities(answer: IdentityCallback<ParsedKey>): void {
    super.getIdentities((_, keys = []) => {
      const all = keys as ParsedKey[];
      const named = all.filter((key) =>
        this.named.some((one) => one && !(one instanceof Error) && one.getPublicSSH().equals(key.getPublicSSH())),
      );
      answer(null, this.only ? named : distinct([...named, ...all]));
    });
  }
}
