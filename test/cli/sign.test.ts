import { execFileSync } from "node:child_process";
import { appendFileSync, cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { sha256 } from "../../ladder/record/manifest.ts";
import { ladder, saved, scratch, site } from "../support/cli.ts";
import { needs } from "../support/needs.ts";

describe("an acceptance that both parties signed", needs("ssh-keygen"), () => {
  let signed;
  let keys;
  const signers = (...names) =>
    saved("signers", names.map((name) => `${name} ${readFileSync(join(keys, `${name}.pub`), "utf8")}`).join(""));
  const sign = (folder, name) => ladder("sign", folder, "--key", join(keys, name), "--json");
  const verify = (folder, file = signers("supplier", "customer")) => ladder("verify", folder, "--signers", file);
  const copy = () => {
    const folder = join(scratch(), "acceptance");
    cpSync(signed, folder, { recursive: true });
    return folder;
  };

  beforeAll(async () => {
    const { run, out } = await site({ size: 1 });
    await run("--gate", "firmware");
    [signed, keys] = [out, scratch()];
    for (const [name, kind] of Object.entries({ supplier: "ed25519", customer: "ecdsa", stranger: "ed25519" }))
      execFileSync("ssh-keygen", ["-q", "-t", kind, "-N", "", "-f", join(keys, name)]);
    for (const name of ["supplier", "customer", "customer"]) expect((await sign(out, name)).code).toBe(0);
  });

  /** What someone who can write to the folder does after an edit. */
  function recomputeHashes(folder) {
    const rehash = (name) => {
      const paths = readFileSync(join(folder, name), "utf8").match(/(?<=^\w{64} {2}).*/gm);
      writeFileSync(join(folder, name), execFileSync("sha256sum", paths, { cwd: folder }));
    };
    rehash("evidence.sha256");
    const stamp = join(folder, "reports/r001/revision.json");
    const digest = sha256(readFileSync(join(folder, "evidence.sha256")));
    writeFileSync(stamp, `${JSON.stringify({ ...JSON.parse(readFileSync(stamp, "utf8")), digest })}\n`);
    rehash("reports.sha256");
  }

  test("verifies, also with ssh-keygen alone and with a list saved on Windows", async () => {
    const list = signers("supplier", "customer");
    writeFileSync(list, `\ufeff# Both parties\r\n${readFileSync(list, "utf8").replaceAll("\n", "\r\n")}`);
    const { code, stdout } = await verify(signed, list);
    expect([code, stdout.match(/signed by \w+/g).sort()]).toEqual([0, ["signed by customer", "signed by supplier"]]);
    const { path, digest } = (await sign(copy(), "supplier")).json;
    const input = readFileSync(join(path, "../statement.txt"), "utf8");
    const words = ["-Y", "verify", "-f", signers("supplier"), "-I", "supplier", "-n", "gpu-ladder", "-s", path];
    expect(execFileSync("ssh-keygen", words, { input, encoding: "utf8" })).toMatch(/^Good/);
    expect([input, (await ladder("verify", signed)).stdout]).toEqual(Array(2).fill(expect.stringContaining(digest)));
  });

  test.each([
    ["alice,ops", "bob,ops"],
    ["*@a.example", "*@*.example"],
    ["acme", "acme"],
  ])("the signature of %s does not stand for %s", async (first, second) => {
    const line = (names, key) => `${names} ${readFileSync(join(keys, `${key}.pub`), "utf8")}`;
    const list = saved("signers", line(first, "supplier") + line("them", "customer") + line(second, "stranger"));
    const { code, stdout } = await verify(signed, list);
    expect([code, stdout.match(/\S+(?= has not signed)/g)]).toEqual([1, [second]]);
  });

  test("one key does not sign for two", async () => {
    const list = signers("supplier", "customer");
    appendFileSync(list, `auditor ${readFileSync(join(keys, "supplier.pub"), "utf8")}`);
    const { code, stdout } = await verify(signed, list);
    expect([code, stdout]).toEqual([1, expect.stringContaining("one key to both supplier and auditor")]);
  });

  const inReports = (folder, ending) =>
    join(
      folder,
      "reports/r001",
      readdirSync(join(folder, "reports/r001")).find((name) => name.endsWith(ending)),
    );

  test.each([
    ["no signature", (folder) => rmSync(join(folder, "signatures"), { recursive: true }), "customer has not signed"],
    ["a stranger's too", (folder) => sign(folder, "stranger"), "does not allow: SHA256:"],
    ["a later note", (folder) => ladder("note", folder, "afterwards"), "the record has grown since revision 1"],
    ["a later revision", (folder) => ladder("report", folder, "--no-pdf"), "supplier has not signed revision 2"],
    ...[
      ["evidence", (folder) => join(folder, "attempts/0001/evidence/survey/node01.txt")],
      ["a report", (folder) => inReports(folder, ".html")],
    ].map(([what, fileIn]) => [
      `${what} edited, and the hashes recomputed`,
      (folder) => {
        appendFileSync(fileIn(folder), "edited\n");
        recomputeHashes(folder);
      },
      "is no signature of this folder",
    ]),
  ])("with %s, only the signers' check fails", async (_, change, complaint) => {
    const folder = copy();
    await change(folder);
    expect((await ladder("verify", folder)).code).toBe(0);
    expect(await verify(folder)).toMatchObject({ code: 1, stdout: expect.stringContaining(complaint) });
  });

  test("a signer who is listed and has not signed is missed", async () => {
    const { code, stdout } = await verify(signed, signers("supplier", "customer", "stranger"));
    expect([code, stdout]).toEqual([1, expect.stringContaining("stranger has not signed revision 1")]);
  });

  test("what cannot be signed or checked is refused with its cause", async () => {
    const [grown, altered] = [copy(), copy()];
    await ladder("note", grown, "afterwards");
    appendFileSync(inReports(altered, ".md"), "edited\n");
    const refusals = [
      [await sign(grown, "supplier"), "issue a new one"],
      [await sign(altered, "supplier"), "files were altered"],
      [await ladder("sign", copy(), "--key", saved("key", "no key")), "could not sign"],
      [await verify(signed, join(keys, "supplier.pub")), "supplier.pub:1: expected a name and then a public key"],
      [await verify(signed, saved("signers", "# nobody\n")), "no signer is listed"],
    ];
    for (const [{ code, stderr }, cause] of refusals)
      expect([code, stderr]).toEqual([2, expect.stringContaining(cause)]);
  });
});
