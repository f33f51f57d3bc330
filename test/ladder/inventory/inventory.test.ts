import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { ladderOf } from "../../../ladder/gates/catalogue.ts";
import { expandHostlist, toHostlist } from "../../../ladder/inventory/hostlist.ts";
import { loadInventory } from "../../../ladder/run/load-inventory.ts";
import { readHostFile } from "../../../ladder/setup/node-sources.ts";
import { ladder, ROOT, saved } from "../../support/cli.ts";

const SMALLEST = "cluster: su-01\nprofile: hgx-h100\nnodes:\n  - gpu[01-04]\n";
const load = (contents) => loadInventory(saved("inventory.yaml", contents)).plan;
const utf16 = (text) => Buffer.from(`\ufeff${text}`, "utf16le");

test("the example loads", () => {
  const { plan } = loadInventory(join(ROOT, "inventory.example.yaml"));
  expect([plan.nodes.length, plan.specs.default.versions.bios, plan.specs.inference.limits["gpu.count"].value]).toEqual(
    [68, "2.10", 4],
  );
  expect(plan.specs.default.limits["copy.host-to-device"]).toEqual({ value: 50, source: "the inventory" });
  expect(plan.specs.inference.versions.bios).toBeUndefined();
  expect(plan.nodes[41]).toMatchObject({
    unit: "su-01b",
    excluded: "Damaged in transit",
    bmc: { address: "gpu042-bmc" },
  });
  expect(
    ladderOf(plan)
      .map(({ id }) => id)
      .slice(7, 15),
  ).toEqual(["device-query", "pytorch", "gpu-container", "bandwidth", "p2p", "dcgm", "nccl-1node", "rdma"]);
});

test("all errors come at once, each with its file, line and key, and exit 2", async () => {
  const path = saved(
    "bad.yaml",
    "cluster: a\nProfile: x\nprofile: hgx-h10\nnodes:\n  - gpu[1-3]\n  - GPU2\nssh: { port: many }\nskip:\n  - { gate: ibstats, reason: r }\n",
  );
  const { code, stderr } = await ladder("run", "-i", path);
  expect(stderr.replaceAll(path, "").trim().split("\n")).toEqual([
    ":2: Profile: unknown key; did you mean profile?",
    expect.stringMatching(/^:3: profile: "hgx-h10" is no profile; expected one of gb200-nvl72, /),
    ":6: nodes[1]: GPU2 is listed twice",
    ':7: ssh.port: expected a whole number, found "many"',
    ':9: skip[0].gate: "ibstats" is unknown; did you mean ibstat?',
  ]);
  expect(code).toBe(2);
});

const waiver = (fields) => `waivers:\n  - { reason: r, approver: a, ${fields} }`;
const bomb = (root, level) =>
  [
    `a0: &a0 ${root}`,
    ...Array.from({ length: 11 }, (_, n) => `a${n + 1}: &a${n + 1} ${level(`*a${n},`.repeat(9))}`),
  ].join("\n");

test.each([
  ["thresholds: { copy.h2d: 4 }", "unknown key; expected one of cpu.sockets"],
  ["thresholds:\n  rail.rate: 4,5", 'expected a number, found "4,5"'],
  ["cluster: again", "keys must be unique"],
  ["  - { name: a,b,c }", ':5: "b" is read as a key with no value'],
  ["versions: { driver:590.44.01 }", "Put a space after the colon"],
  ["versions:\n  driver: #590.44", ":6: versions.driver: expected a value"],
  ["thresholds: { rail.rate: ' ' }", "thresholds.rail.rate: expected a value"],
  ["skip:\n  - { gate: p2p, reason: r, nodes: }", "skip[0].nodes: expected a value"],
  ["siteChecks:\n  - id: a\n    after: topo\n    command: ! grep -q bad /etc/x", ':8: YAML takes the "!" away'],
  ["  - { name: 'n[1-2]', bmc: { address: '10.0.0.[1-2]' } }", "is a hostlist"],
  ["versions: { driver: 1 }\ngroups:\n  g: { nodes: 'gpu[01-04]', profile: hgx-h200 }", "apply to no node"],
  ["  - { name: a, bmc: { address: x } }\n  - { name: b, bmc: { user: y } }", "b has a bmc with no address"],
  [`env: ${'"a" '.repeat(500_000)}`, "not YAML"],
  [`env: ${"]".repeat(200_000)}`, "not YAML"],
  ["versoins:", ":5: versoins: unknown key"],
  ["ssh:\n  usr: ~", ":6: ssh.usr: unknown key"],
  ["groups:\n  g: { nodes: gpu01, virtal: null }", "virtal: unknown key"],
  ["---\nmaxAge: 14d", "a second document"],
  [`env: ${"[".repeat(100_000)}`, "nested more than 32 deep"],
  [`rails: [${"a,".repeat(300_000)}]`, "which is the limit"],
  [`# ${"x".repeat(5_000_000)}`, "4 MB"],
  ["groups:\n  g: { nodes: gpu09 }", "gpu09 is not among the inventory's nodes"],
  ["units: { a: gpu01 }", "gpu[02-04] is in no unit"],
  ["units: { a: 'gpu[01-04]', b: gpu01 }", "gpu01 is in another unit too"],
  ["units: { a: gpu[01-04] }", "put a hostlist in quotes"],
  ["units: { a: 'gpu[01-04]' }\ngroups:\n  g: { nodes: gpu01, profile: gb200-nvl72 }", "one job cannot mix"],
  ["rails: [mlx5_0, MLX5_0:1]", "a rail is listed twice"],
  ["skip:\n  - { gate: topo }", "skip[0].reason: missing"],
  ["skip:\n  - { check: tool.error, reason: r }", "cannot be waived or skipped"],
  [waiver("node: gpu01, check: data.corruption, expires: 2099-01-01"), "cannot be waived"],
  [waiver("node: gpu09, check: rail.rate, expires: 2099-01-01"), "is not among the inventory's nodes"],
  [waiver("node: gpu01, check: rail.rate, expires: 2099-02-30"), "is no date"],
  ["exclude:\n  - { nodes: 'gpu[01-04]', reason: r }", "every node is excluded"],
  ["maxAge:\u00a014d", "non-breaking space"],
  ["```", "Remove the ``` lines"],
  ["maxAge: 14", "expected a duration"],
  ["transport: local", "it takes one node"],
  ["ssh: { user: -oProxyCommand=x }", "expected a login name"],
  ["env: { 'A;B': c }", "expected a key that matches"],
  ["profiles:\n  hgx-h100: { extends: a }\n  a: { extends: a }", '"a" is no profile'],
  ["siteChecks:\n  - { id: a, command: b, after: topo, number: { pattern: x, min: 1 } }", "one capture group"],
  ["  - gpu[1-999999999]", "more than 16384 nodes"],
  ["  - a[1-9999]b[1-9999]c[1-9999]", "more than 16384 nodes"],
  ["  - $(reboot)", "is no hostlist"],
  [bomb("[x,x]", (all) => `[${all}]`), "with its aliases written out"],
  [bomb("[]", (all) => `[${all}]`), "with its aliases written out"],
  [bomb("{}", (all) => `{ <<: [${all}] }`), "with its aliases written out"],
  ["env: &a { b: *a }", "with its aliases written out"],
])("case %# is refused", (extra, message) => {
  expect(() => load(SMALLEST + extra)).toThrow(message);
});

test.each([
  ["a byte-order mark", `\ufeff${SMALLEST}`],
  ["UTF-16", utf16(SMALLEST)],
  ["CRLF", SMALLEST.replaceAll("\n", "\r\n")],
  ["stray spaces", SMALLEST.replaceAll("\n", "  \n\n")],
  ["keys whose entries are commented out", `${SMALLEST}waivers:\n  # - node: x\nssh:\ncustomer:\n`],
])("%s changes nothing", (_, contents) => {
  expect(load(contents)).toEqual(load(SMALLEST));
});

test.each([
  ["True", true],
  ["TRUE", true],
  ["False", false],
  ["FALSE", false],
])("%s is a boolean", (word, value) => {
  expect(load(`${SMALLEST}launcher: { forwardAgent: ${word} }`).launcher.forwardAgent).toBe(value);
});

test("16,384 nodes fit, each with its own keys", () => {
  const node = (n) => `  - name: gpu${n}\n    address: node-${n}.hall-2.example.org\n    rack: R${n} U12\n`;
  const nodes = Array.from({ length: 16_384 }, (_, n) => node(n)).join("");
  expect(load(`cluster: a\nprofile: hgx-h100\nnodes:\n${nodes}`).nodes).toHaveLength(16_384);
});

test("a thousand nodes may share an anchor", () => {
  const nodes = Array.from({ length: 1000 }, (_, n) => `  - { name: n${n}, <<: *login }\n`).join("");
  expect(load(`${SMALLEST}  - { name: first, <<: &login { user: ops } }\n${nodes}`).nodes.at(-1).user).toBe("ops");
});

test.each([
  ["the same large hostlist", "  - n[1-16000]\n", "more than 16384 nodes"],
  ["the same slip", "  - { name: n[1] }\n", "put a hostlist in quotes"],
])("%s on a thousand lines gets a short refusal", (_, line, message) => {
  expect(() => load(SMALLEST + line.repeat(1000))).toThrow(new RegExp(`^(?=[^]*${message})(.*\\n){0,50}.*$`));
});

test("a file in a legacy encoding is refused at its line", () => {
  expect(() => load(Buffer.from(`${SMALLEST}customer: Société`, "latin1"))).toThrow(":5: not UTF-8");
});

describe("hostlists", () => {
  test("expand as in Slurm", () => {
    expect(expandHostlist("r[1-2]n[08-10], x")).toEqual(["r1n08", "r1n09", "r1n10", "r2n08", "r2n09", "r2n10", "x"]);
  });

  test.each(["", "gpu[", "gpu]", "gpu[]", "gpu[3-1]", "gpu[a-c]", "-x", "../x"])("%j is refused", (text) => {
    expect(() => expandHostlist(text)).toThrow(/hostlist|range/);
  });

  test("any set of names survives being written short", () => {
    const name = fc.stringMatching(/^(gpu|r1n|a-)0{0,2}\d{0,3}(|x|\.b)$/);
    fc.assert(
      fc.property(fc.uniqueArray(name, { minLength: 1, maxLength: 40 }), (names) => {
        expect(expandHostlist(toHostlist(names)).sort()).toEqual(names.toSorted());
      }),
      { seed: 1 },
    );
  });
});

describe("a cable plan", () => {
  const CLEAN = "node,rail,leaf,port\ngpu01,0000:5e:00.0,leaf-1,7\ngpu02,mlx5_4,leaf-1,8\n";
  function cables(contents) {
    const path = saved("inventory.yaml", `${SMALLEST}cabling: { plan: cables.csv }`);
    writeFileSync(join(dirname(path), "cables.csv"), contents);
    return loadInventory(path).plan.cables;
  }

  test.each([
    ["nothing", CLEAN],
    [
      "semicolons, a title and CRLF",
      `Cable plan, hall 2;;;\n\n${CLEAN.replaceAll(",", ";")};;;\n`.replaceAll("\n", "\r\n"),
    ],
    [
      "a comma in a cell of a file with semicolons",
      "node;metres;rail;leaf;port\ngpu01;3,5;0000:5e:00.0;leaf-1;7\ngpu02;5;mlx5_4;leaf-1;8",
    ],
    ["UTF-16 and tabs", utf16(CLEAN.replaceAll(",", "\t"))],
    [
      "case, spaces and other columns",
      "Note, Port ,LEAF,Rail,Node\nx, 7 ,leaf-1,00000000:5E:00.0,GPU01\n,8,leaf-1,MLX5_4, gpu02\n",
    ],
  ])("with %s reads the same", (_, contents) => {
    expect(cables(contents)).toEqual([
      { node: "gpu01", rail: "0000:5e:00.0", leaf: "leaf-1", port: 7 },
      { node: "gpu02", rail: "mlx5_4", leaf: "leaf-1", port: 8 },
    ]);
  });

  test.each([
    [`${CLEAN}gpu09,mlx5_0,l,1`, 'cables.csv:4: node "gpu09" is not in the inventory'],
    [`${CLEAN}gpu01,mlx5_0,l,1/2`, 'cables.csv:4: expected a port number, found "1/2"'],
    [`${CLEAN}gpu01,mlx5_0,hall 2,l,1`, "cables.csv:4: more cells than the header's 4"],
    [`gpu03,mlx5_0,l,1\n${CLEAN}`, "cables.csv:1: a cable stands above the header"],
    ['node,rail,leaf,port,note\ngpu01,mlx5_0,l,1,"\ngpu02,mlx5_0,l,2,"', "one cell of several rows"],
    ["a,b\n1,2", "expected a header row"],
  ])("says what is wrong with it", (contents, message) => {
    expect(() => cables(contents)).toThrow(message);
  });
});

describe("a host file", () => {
  test.each([
    "gpu[1-2]\n",
    "\ufeffHostname\r\n gpu1 ;\r\n\r\n;\r\ngpu2;\r\n",
    "# mine\ngpu1 slots=8\ngpu2:8\ngpu1",
    utf16('"gpu1"\n"gpu2"'),
  ])("%j", (contents) => {
    expect(readHostFile(saved("hosts", contents))).toEqual(["gpu1", "gpu2"]);
  });

  test.each(["gpu1,rack2\ngpu2,rack2", "gpu1;10.0.0.1", "10.0.0.1,10.1.0.1", "name\track\ngpu1\tR1"])(
    "with columns is refused: %j",
    (text) => {
      expect(() => readHostFile(saved("hosts", text))).toThrow(/hosts:1: .* has columns/);
    },
  );

  test("with a title says which line that is", () => {
    expect(() => readHostFile(saved("hosts", "Nodes of hall 2\ngpu1"))).toThrow("hosts:1: expected one name");
  });
});
