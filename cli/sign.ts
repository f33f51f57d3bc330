import { signLatest } from "../ladder/record/signatures.ts";
import { quote } from "../ladder/remote/shell.ts";
import { nearby } from "../reports/commands.ts";
import { EXIT, type Io, printJson, Terminal } from "./terminal.ts";

export function sign(io: Io, folder: string, flags: { key: string; json?: boolean }): number {
  const signed = signLatest(folder, flags.key);
  if (flags.json) printJson(io, signed);
  else {
    const terminal = new Terminal(io.stdout);
    terminal.line(`Signed revision ${signed.revision}, with the digest ${signed.digest}`);
    terminal.line(`Key: ${signed.key}\nSignature: ${nearby(signed.path)}`);
    terminal.line(`Anyone can check it: ladder verify ${quote(nearby(folder))} --signers allowed_signers`);
  }
  return EXIT.passed;
}
