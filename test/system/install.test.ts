import { execFileSync } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { listen } from "../../fixtures/listen.ts";
import { atEnd, ROOT, scratch, start } from "../support/cli.ts";
import { needs } from "../support/needs.ts";

// What `npm test` sets for its own project must not steer these installs.
const env = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^npm_(config_(local_)?prefix|package|lifecycle)|^INIT_CWD/.test(name),
  ),
);

async function sh(script, cwd) {
  const { code, stdout, stderr } = await start(["sh", "-ec", script], { cwd, env }).done;
  if (code !== 0) throw new Error(`${script}\n${stdout}${stderr}`);
  return stdout;
}

async function expectDemoAfter(install, folder) {
  await sh(`npm install --global --prefix ./prefix ${install}`, folder);
  expect(await sh("prefix/bin/ladder --version", folder)).toMatch(/^\d+\.\d+\.\d+\n$/);
  const { verdict, reports } = JSON.parse(await sh("prefix/bin/ladder demo --size 2 --json", folder));
  expect([verdict, existsSync(reports.pdf)]).toEqual(["pass", true]);
}

describe("outside the checkout, the demo runs to a PDF", {
  ...needs("browser", "git", "namespaces"),
  timeout: 400_000,
}, () => {
  test("from npm pack, which holds only what it needs", async () => {
    const folder = scratch();
    await sh(`npm pack --pack-destination ${folder}`, ROOT);
    const [archive] = readdirSync(folder);
    expect(execFileSync("tar", ["-t", "-f", archive], { cwd: folder, encoding: "utf8" })).not.toMatch(
      /^package\/(test|bench|scripts|\.ci)\/|\.png$/m,
    );
    await expectDemoAfter(`--prefer-offline ./${archive}`, folder);

    // Another user cannot write the bundle into the package, and gets one of their own.
    await sh("rm -r prefix/lib/node_modules/gpu-ladder/dist; mkdir -m 777 home; chmod 755 .", folder);
    const asNobody = `setpriv --reuid=65534 --regid=65534 --clear-groups env -u XDG_CACHE_HOME HOME=${folder}/home`;
    const said = await sh(`cd home; ${asNobody} ../prefix/bin/ladder demo --size 1 --no-pdf --json`, folder);
    expect([JSON.parse(said).verdict, existsSync(`${folder}/home/.cache/gpu-ladder`)]).toEqual(["pass", true]);
  });

  test("from a git URL, also over an earlier install", async () => {
    const folder = scratch();
    const git = `git --git-dir=${folder}/source.git --work-tree=${ROOT} -c user.name=test -c user.email=test@example.org`;
    await sh(`git init -q --bare ${folder}/source.git; ${git} add -A; ${git} commit -qm copy`, ROOT);
    await sh(`npm install --global --prefix ./prefix --prefer-offline git+file://${folder}/source.git`, folder);
    await expectDemoAfter(`--prefer-offline git+file://${folder}/source.git`, folder);
  });

  test("from the offline archive, with no registry and nothing but JavaScript", async () => {
    const folder = scratch();
    const archive = (await sh(`node ${ROOT}/scripts/archive.js`, folder)).trim();
    expect(await sh(`tar -tf ${archive}`, folder)).not.toMatch(/node_modules|\.(ts|node|wasm)$/m);
    let requests = 0;
    const registry = await listen((socket) => socket.destroy() && requests++);
    atEnd(registry.close);
    await expectDemoAfter(
      `--offline --ignore-scripts --cache ./empty --registry http://127.0.0.1:${registry.port} ./${archive}`,
      folder,
    );
    expect(requests).toBe(0);
  });
});
