import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { ladder, scratch, site } from "../support/cli.ts";

/** Each file's text, by its path below the archive's one folder. */
function unpacked(archive) {
  const folder = scratch();
  execFileSync("tar", ["-xzf", archive, "-C", folder, "--strip-components=1"]);
  const paths = readdirSync(folder, { recursive: true }).filter((path) => statSync(join(folder, path)).isFile());
  const textOf = (path, bytes) => (path.endsWith(".gz") ? gunzipSync(bytes) : bytes).toString();
  return Object.fromEntries(paths.map((path) => [path, textOf(path, readFileSync(join(folder, path)))]));
}

const SECRET = "hunter2-registry-token";

test.concurrent("a bundle holds those nodes' findings, history, parts and output, and nothing of the others", async () => {
  const { run, out, folder, cluster, patch, ran, edit } = await site({
    size: 4,
    faults: ["remap-failed@node02", "rail-slow@node03"],
    env: { TOKEN: SECRET },
    siteChecks: [{ id: "leaky", after: "firmware", load: false, command: 'echo "using $TOKEN"' }],
  });
  await run("--keep-going");
  await ladder("note", out, "--nodes", "node02", "Reset twice");
  await ladder("note", out, "--nodes", "node04", "A note on another node");
  mkdirSync(join(folder, "cases"));
  const archive = join(folder, "cases", "node 02.tar.gz");
  const before = ran("node02");
  const { code, stdout } = await ladder("bundle", out, "--nodes", "node02", "--out", archive);
  const files = unpacked(archive);
  const { gpus } = cluster.hardware.model("node02");
  expect([code, ran("node02"), stdout]).toEqual([0, before, expect.stringContaining(files["summary.txt"])]);
  expect(files["summary.txt"]).toMatch(
    new RegExp(`remap failed.*serial ${gpus[5].serial}.*Driver: 580.*Reset twice`, "s"),
  );
  expect(files["node02/output/attempt-1/survey/nvidia-smi.txt"]).toMatch(/^<\?xml.*<remapped_row_failure>Yes/s);
  expect(JSON.parse(files["findings.json"])).toMatchObject([{ node: "node02", serial: gpus[5].serial }]);
  for (const { serial } of gpus) expect(files["parts.csv"]).toContain(serial);
  expect(Object.entries(files).filter((file) => /node0[134]|another node|hunter2/.test(file.join()))).toEqual([]);
  expect(readdirSync(join(folder, "cases"))).toEqual(["node 02.tar.gz"]);
  expect((await ladder("bundle", out, "--nodes", "node02", "--out", archive)).code).toBe(2);
  for (const [place, why] of [
    [join(out, "attempts"), "would alter"],
    [join(folder, "none"), "no folder"],
    [archive, "no folder"],
  ])
    expect((await ladder("bundle", out, "--nodes", "node02", "--out", join(place, "a.tgz"))).stderr).toContain(why);

  edit({ env: { TOKEN: "the-token-that-replaced-it" } });
  await run("--gate", "firmware");
  patch("node03", "root/var/log/kernel", (log) => `${log}[ 99.000000] node03 kernel: eth0: ${SECRET} is up\n`);
  expect((await ladder("bundle", out, "--nodes", "node03", "--out", `${archive}3`, "--collect")).code).toBe(0);
  const collected = unpacked(`${archive}3`);
  expect(collected).toMatchObject({
    "node03/collected/kernel.log": expect.stringContaining("eth0: [hidden] is up"),
    "node03/collected/bmc-event-log.txt": expect.any(String),
    "node03/collected/nvidia-bug-report.log.gz": expect.stringMatching(/^Start of NVIDIA.*eth0: \[hidden\]/s),
  });
  expect(Object.keys(collected)).toContainEqual(expect.stringMatching(/^node03\/.*nccl-2node\/\d+-ring\/mpirun.txt$/));
});

test.concurrent("what could not be collected is named, and the rest is still packed", async () => {
  const { run, out, folder, setFaults, patch, edit, inventory } = await site({ size: 3 });
  await run("--gate", "firmware");
  setFaults("sudo-denied@node01", "unreachable@node02");
  patch("node03", "tools/nvidia-bug-report.sh", "echo begun | gzip >nvidia-bug-report.log.gz; exec sleep 60");
  edit({ deadlines: { benchmark: "1s" } });
  const archive = join(folder, "case.tar.gz");
  const words = ["--nodes", "node[01-03]", "--out", archive, "--collect", "-i", inventory, "--json"];
  const { code, json } = await ladder("bundle", out, ...words);
  expect([code, json.problems.length]).toEqual([3, 7]);
  expect(json.problems.join("\n")).toMatch(
    /nvidia-bug-report.log of node01: .*password is required.*of node02: unreachable.*Only a part of nvidia-bug-report.log of node03: .*it hung/s,
  );
  expect(unpacked(archive)).toMatchObject({
    "summary.txt": expect.stringContaining(json.problems[0]),
    "node03/collected/nvidia-bug-report.log.gz": "begun\n",
  });
});
