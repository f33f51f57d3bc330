import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { everyCheck, gatesThatAre, isAlive, ladder, site, startLadder, statuses, until } from "../../support/cli.ts";
import { demo } from "../../support/fault-table.ts";

const RAIL = "mlx5_4 (0000:9b:00.0)";
const ALL_ON = { links: true, fabric: true, rdma: true };
const gist = ({ json }) =>
  json.findings.map(({ outcome, gate, check, node, part }) => [outcome, gate, check, node, part]);

/** Runs only the gate in question, and for `recheck` one load across the network before it. */
function caught(fault, gate, ...more) {
  return demo(
    "--size",
    4,
    "--inject",
    `${fault}@node03`,
    "--gate",
    gate === "recheck" ? "nccl-unit,recheck" : gate,
    ...more,
  );
}

test.concurrent.for([
  ["high-ber", "links", "link.effective-ber", "node03", RAIL],
  ["dim-optic", "links", "module.received-light", "node03", RAIL],
  ["hot-optic", "links", "module.temperature", "node03", RAIL],
  ["link-errors", "recheck", "new.link-errors", "node03", RAIL],
  ["uplink-missing", "fabric", "fabric.uplinks", null, "leaf-1-rail-5"],
  ["uplink-slow", "fabric", "fabric.link-rate", null, "leaf-1-rail-5 port 34 - spine-1 port 10"],
  ["switch-firmware-skew", "fabric", "switch.firmware", null, "leaf-1-rail-5"],
  ["no-subnet-manager", "fabric", "fabric.subnet-manager", null, "the fabric of leaf-1-rail-1"],
  ["uplink-errors", "recheck", "new.switch-symbol-errors", null, "leaf-1-rail-5 port 36 - spine-2 port 10"],
  ["rail-slow", "rdma", "rdma.rate", "node03", RAIL, "GPUDirect is not the cause"],
  ["rail-slow-to-gpu", "rdma", "rdma.rate", "node03", RAIL, "the cable is sound and GPUDirect is slow"],
  ["leaf-slow", "rdma", "rdma.rate", null, "leaf-1-rail-5"],
  ["uplinks-congested", "rdma", "rdma.uplink-rate", null, "leaf-1-rail-5 - leaf-2-rail-5"],
])("%s is caught at %s", async ([fault, gate, check, node, part, cause = ""]) => {
  const result = await caught(fault, gate);
  expect([result.code, gist(result)]).toEqual([1, [["fail", gate, check, node, part]]]);
  expect(result.json.findings[0].remedy).toContain(cause);
  expect(result.json.nodes.failed).toEqual(node ? [node] : []);
});

test.concurrent.for([
  ["roce-mtu", "links", "roce.mtu", [RAIL]],
  ["roce-pfc-off", "links", "roce.pfc", [RAIL]],
  ["roce-no-gid", "links", "roce.gid", [RAIL]],
  ["roce-rails-swapped", "links", "roce.leaf", ["mlx5_0 (0000:19:00.0)", RAIL]],
  ["roce-discards", "recheck", "new.discards", [RAIL]],
  ["high-ber", "links", "link.effective-ber", [RAIL]],
  ["rail-slow-to-gpu", "rdma", "rdma.rate", [RAIL]],
])("on RoCE, %s is caught at %s", async ([fault, gate, check, parts]) => {
  expect(gist(await caught(fault, gate, "--fabric", "roce"))).toEqual(
    parts.map((part) => ["fail", gate, check, "node03", part]),
  );
});

test.concurrent.for([
  [["--inject", "raw-ber-normal@node02", "--inject", "empty-switch-ports", "--inject", "old-switch-counters"]],
  [["--fabric", "roce"]],
  [["--inject", "spine-oversubscribed"]],
])("a healthy fabric passes with no skip: %j", async ([options]) => {
  const { json } = await demo("--size", 4, ...options);
  expect([json.findings, json.verdict]).toEqual([[], "pass"]);
  expect(json.gates.find(({ id }) => id === "rdma").rounds).toBe(1);
});

test.concurrent("on an oversubscribed spine, a node that slows larger jobs is named in five rounds with the first", async () => {
  const { json } = await demo(
    "--size",
    16,
    "--inject",
    "spine-oversubscribed",
    "--inject",
    "slow-at-scale@node07",
    "--gate",
    "nccl-unit",
  );
  expect(json.findings.map(({ node }) => node)).toEqual(["node07"]);
  expect(json.gates.find(({ id }) => id === "nccl-unit").rounds).toBeLessThanOrEqual(5);
});

describe.concurrent("links", () => {
  test("another module explains the repair, makes the network's results stale, and is in the asset list", async () => {
    const { run, setFaults } = await site({ size: 2, links: true, faults: ["dim-optic@node02"] });
    await run();
    setFaults("module-replaced@node02");
    const { json } = await run();
    expect([json.verdict, json.repairs[0].changes.join()]).toEqual(["pass", expect.stringContaining("MT2699SPARE1")]);
    const assets = readFileSync(
      Object.values(json.reports).find((path) => /assets/.test(path)),
      "utf8",
    );
    expect(assets).toContain(`module,${RAIL},MMA4Z00-NS400,MT2699SPARE1`);
    setFaults();
    expect(gatesThatAre("stale", (await run("--gate", "links")).json, "node02")).toContain("nccl-2node");
  });

  test("an optic that recovers by itself needs a note", async () => {
    const { run, setFaults } = await site({ size: 1, links: true, faults: ["hot-optic@node01"] });
    await run();
    setFaults();
    expect((await run()).json.findings).toMatchObject([{ check: "history.intermittent" }]);
  });

  test("a module that gets too hot only under load fails recheck", async () => {
    const { run, patch } = await site({ size: 2, links: true, faults: ["soft-thermal-at-cap@node02"] });
    patch(
      "node02",
      "tools/mlxlink",
      (text) => `if [ -e "$SIM_NODE/loaded" ]; then\n${text.replace(/"\d+ \[-10/, '"85 [-10')}\nelse\n${text}\nfi`,
    );
    expect(gist(await run())).toEqual([
      ["fail", "recheck", "changed.module.temperature", "node02", "mlx5_0 (0000:19:00.0)"],
    ]);
  });

  test("turned on after a pass, it has the network loaded again, and the report says what that proves", async () => {
    const { run, edit } = await site({ size: 2 });
    expect((await run()).json.notTested[0]).toMatch(/^Gates that are off: links .*fabric .*rdma/);
    edit({ links: true });
    const { json } = await run();
    expect([json.verdict, json.measured]).toEqual(["pass", ["links", "nccl-2node", "nccl-unit", "recheck"]]);
    expect(json.notTested.join()).toMatch(/Bit error rates below \d\.\de-1\d: errors were counted for/);
  });

  test("without privilege nothing passes and nothing fails, and a skip of the gate settles recheck too", async () => {
    const { run, edit, patch } = await site({ size: 2, links: true });
    patch("node02", "tools/mlxlink", 'echo "-E- Failed to open device: Permission denied"; exit 1');
    const { json } = await run();
    expect([json.verdict, new Set(json.findings.map(({ outcome, node }) => `${outcome} ${node}`))]).toEqual([
      "incomplete",
      new Set(["unjudged node02"]),
    ]);
    edit({ skip: [{ gate: "links", nodes: "node02", reason: "no root" }] });
    expect((await run()).json).toMatchObject({ verdict: "pass-with-exceptions", findings: [] });
  });

  test.for([
    [{ NCCL_IB_TC: "0" }, "roce.pfc", "Set NCCL_IB_TC"],
    [{ NCCL_IB_TC: "160" }, "roce.pfc", "mlnx_qos --pfc"],
    [{ NCCL_IB_GID_INDEX: "1" }, "roce.gid", "Leave it unset"],
  ])("on RoCE, what NCCL is told counts: %j", async ([env, check, remedy]) => {
    const { run } = await site({ size: 1, links: true, faults: ["roce"], nccl: { env } });
    const { json } = await run("--gate", "links");
    expect(json.findings).toContainEqual(
      expect.objectContaining({ outcome: "fail", check, remedy: expect.stringContaining(remedy) }),
    );
  });

  test("on RoCE a cable plan is checked through LLDP, and a silent lldpd leaves it unjudged", async () => {
    const { run, folder, patch, edit } = await site({
      size: 1,
      links: true,
      faults: ["roce"],
      cabling: { plan: "cables.csv" },
    });
    const rows = [...Array(8).keys()].map(
      (rail) => `node01,mlx5_${rail},leaf-1-rail-${rail + 1},swp${rail === 4 ? 2 : 1}s0`,
    );
    writeFileSync(join(folder, "cables.csv"), ["node,rail,leaf,port", ...rows].join("\n"));
    expect(gist(await run("--gate", "ibstat"))).toEqual([]);
    expect(gist(await run("--gate", "links"))).toEqual([["fail", "links", "roce.cable", "node01", RAIL]]);
    patch("node01", "tools/lldpctl", `echo '{"lldp":{}}'`);
    expect(everyCheck((await run("--gate", "links")).json).map(({ outcome }) => outcome)).toEqual([
      "unjudged",
      "unjudged",
    ]);
    edit({ links: false });
    expect((await run("--gate", "ibstat")).json.findings).toContainEqual(
      expect.objectContaining({ check: "rail.cable", outcome: "unjudged" }),
    );
  });
});

describe.concurrent("fabric", () => {
  const thin = (more) => site({ size: 2, fabric: true, faults: ["uplink-missing@node01"], ...more });
  const fabricFile = ({ cluster }, name) => join(cluster.hardware.folder, "fabric", name);
  const rewrite = (made, name, change) =>
    writeFileSync(fabricFile(made, name), change(readFileSync(fabricFile(made, name), "utf8")));

  test("one scan serves all nodes, and clears nothing", async () => {
    const { run, ran } = await site({ size: 3, ...ALL_ON });
    await run();
    const commands = ["node01", "node02", "node03"].map(ran).join("");
    expect(commands.match(/^ibnetdiscover/gm)).toHaveLength(2);
    expect(commands).not.toMatch(/^ibqueryerrors.* -[kK]|^mlxlink.*(--pc|--clear| -a )|^perfquery|^ibportstate/m);
  });

  test("a repaired uplink needs a note that names no node; a new adapter is no explanation", async () => {
    const { run, setFaults, out } = await thin();
    expect(statuses((await run()).json, "node01")).toMatchObject({ fabric: "blocked", topo: "blocked" });
    setFaults("module-replaced@node01", "gpu-replaced@node01");
    const { json } = await run();
    expect([json.verdict, json.next]).toEqual(["incomplete", expect.not.stringContaining("--nodes")]);
    expect((await ladder("note", out, "two cables reseated")).code).toBe(0);
    expect((await run()).json).toMatchObject({ verdict: "pass", measured: [] });
  });

  test("with --keep-going the nodes climb as far as the first job across the fabric", async () => {
    const { json } = await (await thin()).run("--keep-going");
    expect(statuses(json, "node01")).toMatchObject({ "nccl-1node": "pass", "nccl-2node": "blocked" });
  });

  test.for([
    { fabric: false },
    { fabric: { uplinks: 2, perSpine: 1 } },
    {
      waivers: [
        {
          check: "fabric.uplinks",
          part: "leaf-1-rail-5",
          reason: "on order",
          approver: "the buyer",
          expires: "2999-01-01",
        },
      ],
    },
  ])("a thin leaf passes under %j only as an exception", async (change) => {
    const { run, edit } = await thin();
    await run();
    edit(change);
    expect((await run("--note", "agreed")).json.verdict).toBe("pass-with-exceptions");
  });

  test("where every leaf is thin, the inventory's number finds it", async () => {
    const { run } = await site({ size: 2, fabric: { uplinks: { "*": 4, "leaf-1-rail-8": 6 } } });
    expect(gist(await run())).toEqual([["fail", "fabric", "fabric.uplinks", null, "leaf-1-rail-8"]]);
  });

  test("a spine that dies after a pass is found by the next run, though all leaves are still alike", async () => {
    const made = await site({ size: 2, fabric: true });
    await made.run();
    const withoutSpine = (text) =>
      text
        .split("\n\n")
        .filter((block) => !/^Switch.*spine-2|^Ca.*Aggregation/m.test(block))
        .join("\n\n")
        .replace(/^.*spine-2.*\n/gm, "");
    rewrite(made, "topology", withoutSpine);
    const { json } = await made.run();
    expect(json.findings.map(({ check }) => check)).toEqual(Array(8).fill("fabric.uplinks"));
    expect(json.findings[0].remedy).toContain("Gone since an earlier scan: port 35 - spine-2 port 1");
    expect(statuses(json)["nccl-unit"]).toBe("stale");
  });

  test("errors under load stand until the load has been repeated without them", async () => {
    const { run, setFaults, out } = await site({ size: 2, fabric: true, faults: ["uplink-errors@node01"] });
    await run();
    setFaults();
    await ladder("note", out, "cable replaced");
    expect((await run("--gate", "fabric")).json.verdict).toBe("fail");
    const { json } = await run();
    expect([json.verdict, json.measured]).toEqual(["pass", ["nccl-2node", "nccl-unit", "recheck"]]);
  });

  test("errors under the load of a run that was killed are found by the next", async () => {
    const { inventory, out, run, patch, cluster } = await site({
      size: 2,
      fabric: true,
      faults: ["uplink-errors@node01"],
    });
    const waiting = join(cluster.hardware.folder, "waiting");
    writeFileSync(waiting, "");
    patch(
      "node01",
      "tools/ibnetdiscover",
      (text) =>
        `if [ -s "$SIM_NODE/../../fabric/loads" ] && [ ! -s ${waiting} ]; then echo yes >${waiting}; sleep 60; fi\n${text}`,
    );
    const { child, done } = startLadder(["run", "-i", inventory, "--out", out, "--no-pdf"]);
    await until(() => readFileSync(waiting, "utf8"));
    child.kill("SIGKILL");
    await done;
    expect((await run()).json.findings).toMatchObject([
      { gate: "recheck", check: "new.switch-symbol-errors", outcome: "fail" },
    ]);
  });

  test.for([
    ["no summary", () => "exit 0"],
    [
      "a switch that does not answer",
      (text) => text.replace("exit $((", 'echo "##          1 PMA query failures"\n$&'),
    ],
    ["a counter at its maximum", (text) => text.replace("count=$((1873", "count=$((65535")],
  ])("counters are not taken for clean with %s", async ([, change]) => {
    const made = await site({ size: 2, fabric: true, faults: ["old-switch-counters"] });
    rewrite(made, "errors", change);
    const { json } = await made.run();
    expect([json.verdict, json.findings[0]]).toEqual([
      "incomplete",
      expect.objectContaining({ gate: "recheck", outcome: "unjudged" }),
    ]);
  });

  test("a node that may not scan leaves it to the next, and with none the gate is unjudged", async () => {
    const { run, setFaults } = await site({ size: 2, fabric: true, faults: ["sudo-denied@node01"] });
    expect(statuses((await run("--gate", "fabric")).json).fabric).toBe("pass");
    setFaults("sudo-denied@node01,node02");
    expect(statuses((await run("--gate", "fabric")).json).fabric).toBe("unjudged");
  });

  test("the cable plan may hold links between switches", async () => {
    const { run, folder } = await site({ size: 2, fabric: true, cabling: { plan: "cables.csv" } });
    const plan = (...rows) =>
      writeFileSync(
        join(folder, "cables.csv"),
        ["node,rail,leaf,port", "leaf-1-rail-1,33,spine-1,1", ...rows].join("\n"),
      );
    plan("leaf-1-rail-2,33,spine-2,3", "leaf-9,33,spine-9,1");
    const { json } = await run("--gate", "fabric");
    expect(json.findings.map(({ part, observed, limit }) => [part, observed, limit])).toEqual([
      ["leaf-1-rail-2 port 33", "spine-1 port 3", "spine-2 port 3"],
      ["leaf-9 port 33", "no such switch", "spine-9 port 1"],
    ]);
  });
});

describe.concurrent("rdma", () => {
  test("a perftest without CUDA is said to be so before any load, and can write to host memory", async () => {
    const { run, edit, ran } = await site({ size: 2, rdma: true, faults: ["perftest-without-cuda@node01,node02"] });
    expect((await run()).json.findings).toMatchObject(
      Array(2).fill({ outcome: "error", observed: "it was built without CUDA" }),
    );
    expect(ran("node01")).not.toContain("bandwidthTest");
    edit({ rdma: { memory: "host" } });
    const { json } = await run();
    expect([json.verdict, json.notTested.join()]).toEqual([
      "pass",
      expect.stringContaining("rdma wrote to host memory"),
    ]);
  });

  test("host memory after a failure into the GPU is an exception", async () => {
    const { run, edit } = await site({ rdma: true, faults: ["rail-slow-to-gpu@node02"] });
    await run();
    edit({ rdma: { memory: "host" } });
    expect((await run("--nodes", "node[01-03]", "--note", "agreed")).json.verdict).toBe("pass-with-exceptions");
  });

  test("a node that cannot register GPU memory is blamed by its own words, once", async () => {
    const { run, patch } = await site({ size: 4, rdma: true });
    patch("node02", "perftest", (text) => `${text}\nto_gpu=refused`);
    const { json } = await run("--gate", "rdma");
    expect(json.findings).toMatchObject([{ node: "node02", part: null, observed: "Couldn't allocate MR" }]);
    expect(statuses(json, "node01").rdma).toBe("pass");
  });

  test("one node is run again with borrowed partners, on all its rails", async () => {
    const { run, setFaults } = await site({ size: 4, rdma: true, faults: ["rail-slow@node03"] });
    await run();
    expect(gist(await run("--gate", "rdma", "--nodes", "node03"))).toEqual([
      ["fail", "rdma", "rdma.rate", "node03", RAIL],
    ]);
    setFaults();
    expect((await run("--gate", "rdma", "--nodes", "node03", "--note", "cable replaced")).code).toBe(0);
  });

  test("slow uplinks are not cleared by a run within their leaf", async () => {
    const { run, setFaults } = await site({ size: 4, rdma: true, faults: ["uplinks-congested@node01"] });
    await run();
    for (const nodes of ["node[01-02]", "node[03-04]"])
      await run("--gate", "rdma", "--nodes", nodes, "--note", "looked at it");
    expect((await run("--gate", "firmware")).json.findings).toMatchObject([
      { check: "rdma.uplink-rate", outcome: "fail" },
    ]);
    setFaults("spine-degraded");
    expect(statuses((await run("--note", "routing corrected")).json).rdma).toBe("pass");
  });

  test.for(["SIGINT", "SIGKILL"])("after %s no server is left", async (signal) => {
    const { inventory, out, patch, folder } = await site({ size: 2, rdma: true });
    const pids = join(folder, "pids");
    writeFileSync(pids, "");
    // Its partner's client never comes.
    patch("node01", "perftest", (text) => `${text}\n[ -n "$help" ] || echo $$ >>${pids}`);
    patch("node02", "perftest", (text) => `${text}\n[ -n "$help" ] || { echo $$ >>${pids}; exec sleep 600; }`);
    const { child, done } = startLadder(["run", "-i", inventory, "--out", out, "--no-pdf", "--gate", "rdma"]);
    const started = () => readFileSync(pids, "utf8").split("\n").filter(Boolean);
    await until(() => started().length === 16);
    child.kill(signal);
    await done;
    await until(() => !started().some(isAlive), 20);
  });
});

describe.concurrent("init and doctor", () => {
  async function drafted(faults) {
    const made = await site({ size: 2, faults });
    const [config, path] = [join(made.folder, "ssh_config"), join(made.folder, "drafted.yaml")];
    writeFileSync(config, made.cluster.sshConfig);
    await ladder("init", "node[01-02]", "--ssh-config", config, "-i", path);
    return {
      ...made,
      keys: parse(readFileSync(path, "utf8")),
      doctor: async () =>
        (await ladder("doctor", "-i", path, "--json")).json.problems.filter(({ topic }) => topic !== "browser"),
    };
  }

  test.for([
    [[], ALL_ON],
    [["roce"], { links: true, rdma: true, linkLayer: "Ethernet" }],
    [["perftest-without-cuda@node01,node02"], { ...ALL_ON, rdma: { memory: "host" } }],
  ])("with %j, init drafts %j, and doctor finds nothing in the way", async ([faults, expected]) => {
    const {
      keys: { links, fabric, rdma, linkLayer },
      doctor,
    } = await drafted(faults);
    expect({ links, fabric, rdma, linkLayer }).toEqual(expected);
    expect(await doctor()).toEqual([]);
  });

  test("doctor names what the three gates would stumble over", async () => {
    const { doctor, patch } = await drafted([]);
    patch(
      "node01",
      "tools/sudo",
      (text) => `case $2 in *mlxlink) echo "sudo: a password is required" >&2; exit 1 ;; esac\n${text}`,
    );
    patch("node01", "tools/ibqueryerrors", "exit 0");
    patch("node02", "perftest", (text) => `${text}\nto_gpu=refused`);
    const problems = await doctor();
    expect(problems.map(({ topic, nodes, what }) => `${topic} ${nodes} ${what}`)).toEqual([
      expect.stringMatching(/^network node01 ibqueryerrors: could not read/),
      expect.stringMatching(/^sudo node01 sudo: a password is required/),
      "network node02 ib_write_bw: Couldn't allocate MR",
    ]);
    expect(problems[1].fix).toMatch(/mlxlink -d [^*\n]+ -m -c --json$/m);
  });
});
