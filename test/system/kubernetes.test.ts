import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterEach, beforeAll, beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { BIN, everyCheck, gatesThatAre, ROOT, start, statuses, until } from "../support/cli.ts";
import { needs } from "../support/needs.ts";
import { KUBERNETES_NEEDS, startKubernetes } from "./bench/kubernetes.ts";

const IMPATIENT = { deadlines: { connect: "4s", reconnect: "4s" } };

describe("two real kubelets", { ...needs(...KUBERNETES_NEEDS, "browser", "pdftotext"), timeout: 240_000 }, () => {
  let kube;
  beforeAll(async () => {
    kube = await startKubernetes();
  }, 240_000);
  beforeEach(() => kube.setFaults());
  afterEach(async () => {
    expect(kube.objects()).toEqual([]);
    await until(() => !["node01", "node02"].flatMap(kube.processesOn).length, 20);
  });

  const doctor = async (changes) =>
    (await kube.startLadder(["doctor", "-i", kube.inventory(changes), "--json"]).done).json.problems;
  const fileOf = (node, path) => join(kube.hardware.nodeFolder(node), path);
  const hasRun = (node, tool) =>
    existsSync(fileOf(node, "ran")) && readFileSync(fileOf(node, "ran"), "utf8").includes(tool);
  /** Keeps a tool of this node waiting, until the function that it returns is called. */
  const holdUp = (node, tool) => {
    const [path, sign] = [fileOf(node, tool), fileOf(node, "go-on")];
    writeFileSync(path, `until [ -e ${sign} ]; do sleep 0.1; done\n${readFileSync(path, "utf8")}`);
    return () => writeFileSync(sign, "");
  };
  /** A command whose start the controller has not seen is started anew in another pod, so that news is given time. */
  const untilHeld = (node, tool) => until(() => hasRun(node, tool)).then(() => sleep(2000));
  const findingsOf = ({ findings }) =>
    findings.map(({ node, check, outcome, observed }) => [node, check, outcome, observed]);
  const errorOn = (node, words) => [node, "tool.error", "error", expect.stringMatching(words)];
  const withPod = (name, node, more = {}) => {
    const container = { name, image: kube.images.hostImage, ...more.container };
    const spec = { nodeName: node, hostNetwork: true, terminationGracePeriodSeconds: 0, containers: [container] };
    kube.admin("create -f -", { apiVersion: "v1", kind: "Pod", metadata: { name, labels: more.labels }, spec });
    kube.admin(`wait --for=condition=Ready pod/${name}`);
    return () => kube.admin(`delete pod ${name}`);
  };

  test("without rights, doctor names them and prints the Role; without the namespace's label, Pod Security", async () => {
    const [problem, ...others] = await doctor();
    expect([problem.what, others]).toEqual([expect.stringMatching(/may not: create, get.* pods; .*list nodes$/), []]);
    kube.admin("apply -f -", problem.fix.replace(/^.*\n/, ""));
    await kube.grant();
    kube.admin("label namespace gpu-ladder pod-security.kubernetes.io/enforce-");
    await until(async () => /host pod would be refused.*violates PodSecurity/.test((await doctor())[0]?.what));
    await kube.grant();
    await until(async () => !(await doctor()).length);
  });

  test("the guide takes a healthy cluster through every gate to a PDF, under that Role and with no sshd", async () => {
    kube.admin("delete --ignore-not-found namespace/gpu-ladder clusterrolebinding/gpu-ladder-nodes-gpu-ladder");
    kube.admin("label node --all --overwrite nvidia.com/gpu.present=true");
    kube.admin("label node node01 --overwrite topology.example.com/rack=A07");
    kube.admin("label node node02 --overwrite topology.example.com/rack=A08");
    kube.admin("cordon node02");
    onTestFinished(() => kube.admin("uncordon node02"));
    const cwd = join(kube.folder, "guide");
    mkdirSync(join(cwd, "bin"), { recursive: true });
    symlinkSync(BIN, join(cwd, "bin/ladder"));
    const guide = [...readFileSync(join(ROOT, "docs/kubernetes.md"), "utf8").matchAll(/^```sh\n(.*?)^```/gms)]
      .map(([, block]) => block)
      .join("")
      .replace("busybox", kube.images.hostImage)
      .replace(/registry\.example\.com\S+/, kube.images.loadImage)
      .replaceAll("--context admin", `--kubeconfig ${kube.folder}/admin.conf`);
    const env = { ...kube.env, PATH: `${cwd}/bin:${kube.env.PATH}` };
    const { code, stdout, stderr } = await kube.onHead(["sh", "-exc", guide], { cwd, env }).done;
    expect(code, stdout + stderr).toBe(0);
    expect(parse(readFileSync(join(cwd, "inventory.yaml"), "utf8"))).toMatchObject({
      nodes: [
        { name: "node01", rack: "A07" },
        { name: "node02", rack: "A08" },
      ],
      versions: { imageCuda: "12.6.85", imageNccl: "2.25.1" },
    });
    const { json } = await kube.startLadder(["status", join(cwd, "acceptance"), "--json"]).done;
    expect([json.verdict, gatesThatAre("pass", json).length]).toEqual(["pass", 15]);
    expect(readFileSync(fileOf("node02", "ran"), "utf8").match(/^all_reduce_perf .* -g 1 /gm).length).toBeGreaterThan(
      3 * 8,
    );
    const reports = join(cwd, "acceptance/reports/r001");
    const pdf = join(
      reports,
      readdirSync(reports).find((name) => name.endsWith(".pdf")),
    );
    expect(execFileSync("pdftotext", ["-layout", pdf, "-"], { encoding: "utf8" })).toMatch(
      /CUDA in the load image[^\n]+12\.6\.85.*Kubernetes context bench, namespace gpu-ladder/s,
    );
    expect((await start(["grep", "-r", "PRIVATE KEY", cwd]).done).code).toBe(1);
    expect(kube.nodes.node01.sh("ls -A /dev/shm")).not.toContain("ladder");
  });

  test.each([
    ["rail-down@node02", "ibstat", "rail.state"],
    ["gpu-lost@node02", "nvidia-smi", "tool.fault"],
    ["socket-fallback@node02", "nccl-2node", "nccl.transport"],
  ])("%s is named at %s", async (fault, gate, check) => {
    kube.setFaults([fault]);
    const { code, json } = await kube.run();
    expect([code, everyCheck(json)]).toEqual([
      1,
      expect.arrayContaining([expect.objectContaining({ node: "node02", gate, check })]),
    ]);
  });

  test("a node with 7 allocatable GPUs, and one with no RDMA resource, fail by name", async () => {
    onTestFinished(() => Promise.all(["node01", "node02"].map((node) => kube.offer(node))));
    await kube.offer("node01", { "nvidia.com/gpu": "7" });
    await kube.offer("node02", { "rdma/ib": null });
    expect(findingsOf((await kube.run({}, "--keep-going")).json)).toEqual([
      ["node01", "gpu.allocatable", "fail", 7],
      ["node02", "rail.allocatable", "fail", "missing"],
    ]);
  });

  test("a device plugin that is away is waited for, and is then an error and no fault", async () => {
    onTestFinished(() => kube.offer("node02"));
    await kube.offer("node02", { "nvidia.com/gpu": "0", "rdma/ib": "0" });
    const away = await kube.run(IMPATIENT, "--gate", "nvidia-smi");
    expect([away.code, findingsOf(away.json)]).toEqual([3, [["node02", "gpu.allocatable", "error", null]]]);
    const run = kube.startRun({ into: away.out }, "--gate", "nvidia-smi,ibstat");
    await until(() => kube.podOn("node02", "image"));
    await kube.offer("node02");
    expect((await run.done).json).toMatchObject({ asked: "pass", findings: [] });
  });

  test("a pass holds only for the pods that it was measured in, and another image repairs nothing", async () => {
    kube.setFaults(["slow-host-copy@node02"]);
    const gates = ["--gate", "bandwidth"];
    const { out: into, json } = await kube.run({ kubernetes: { privileged: true, resources: {} } }, ...gates);
    expect(json.gates.find(({ id }) => id === "bandwidth").nodes).toEqual({ node01: "pass", node02: "fail" });
    const edited = await kube.startLadder(["status", into, "-i", kube.inventory(), "--json"]).done;
    expect(statuses(edited.json, "node01").bandwidth).toBe("stale");
    kube.setFaults();
    const again = await kube.run({ into, kubernetes: { loadImage: kube.images.tooNew } }, ...gates);
    expect(findingsOf(again.json)).toEqual([["node02", "history.intermittent", "unjudged", expect.anything()]]);
  });

  test("a load pod that is given no driver names the runtime, and no GPU", async () => {
    const { json } = await kube.run({ kubernetes: { loadImage: kube.images.noDriver } }, "--gate", "device-query");
    expect(findingsOf(json)).toEqual(["node01", "node02"].map((node) => errorOn(node, /given no NVIDIA driver/)));
    expect(json.findings[0].remedy).toContain("kubernetes.runtimeClass");
  });

  test("the image's CUDA is held to the driver, and node gates need no load image", async () => {
    for (const node of ["node01", "node02"]) {
      const path = fileOf(node, "root/proc/driver/nvidia/version");
      writeFileSync(path, readFileSync(path, "utf8").replace("580.95.05", "570.86.15"));
    }
    const { json } = await kube.run({ kubernetes: { loadImage: kube.images.tooNew } }, "--gate", "firmware");
    const ofImage = everyCheck(json).filter(({ check, node }) => check === "image.driver" && node === "node01");
    expect(ofImage.map(({ part, outcome }) => `${part} ${outcome}`)).toEqual([
      "its CUDA fail",
      "its NCCL for CUDA 13.0 fail",
    ]);

    kube.setFaults();
    const without = await kube.run({ kubernetes: { loadImage: undefined } });
    expect(statuses(without.json)).toMatchObject({
      firmware: "pass",
      "nvidia-smi": "pass",
      ibstat: "pass",
      topo: "pass",
    });
    expect([without.code, without.stderr]).toEqual([
      3,
      expect.stringMatching(/nccl-unit need the load image.*none is named/),
    ]);
  });

  test("a load pod asks for all GPUs and the RDMA resource, and can pin memory; a restarted driver is found again", async () => {
    const command =
      "grep -q 'CapEff:.*[4-7c-f]...$' /proc/self/status && [ $(df --output=size /dev/shm | tail -n 1) -gt 1000000 ]";
    const goOn = holdUp("node01", "tools/deviceQuery");
    const siteChecks = [{ id: "pinned", after: "device-query", command }];
    const run = kube.startRun({ siteChecks }, "--gate", "device-query,pinned");
    await untilHeld("node01", "deviceQuery");
    const { spec, metadata } = JSON.parse(kube.admin(`get pod ${kube.podOn("node01", "load")} -o json`));
    kube.restartDriver();
    goOn();
    expect(spec.containers[0].resources.limits).toEqual({ "nvidia.com/gpu": "8", "rdma/ib": "1" });
    expect([spec.activeDeadlineSeconds > 0, spec.containers[0].securityContext.privileged]).toEqual([true, false]);
    expect(metadata.labels["gpu-ladder/run"]).toMatch(/^\w+$/);
    expect((await run.done).json).toMatchObject({ asked: "pass", findings: [] });
  });

  test("GPUs that a tenant holds give Kubernetes' reason, and the tenant is left alone", async () => {
    const remove = withPod("tenant", "node02", {
      labels: { "app.kubernetes.io/managed-by": "gpu-ladder", "gpu-ladder/run": "another" },
      container: { resources: { limits: { "nvidia.com/gpu": 1 } } },
    });
    const { json } = await kube.run({}, "--gate", "bandwidth");
    const left = kube.objects();
    remove();
    expect([findingsOf(json), statuses(json, "node01").bandwidth, left]).toEqual([
      [errorOn("node02", /load pod did not start: OutOfnvidia.com\/gpu: .*requested: 8, used: 1/)],
      "pass",
      ["pod/tenant"],
    ]);
  });

  test("a failed pull is that node's error, in doctor and in a run", async () => {
    const loadImage = "localhost/only-on-one:1";
    kube.nodes.node01.sh(`ctr --namespace k8s.io images tag ${kube.images.loadImage} ${loadImage}`);
    const changes = { kubernetes: { loadImage }, ...IMPATIENT };
    const reason = /stays Pending: (ErrImagePull|ImagePullBackOff): .*only-on-one/;
    expect(await doctor(changes)).toMatchObject([{ nodes: "node02", what: expect.stringMatching(reason) }]);
    const { code, json } = await kube.run(changes, "--gate", "firmware,nvidia-smi,bandwidth,p2p", "--keep-going");
    const stoppers = findingsOf(json).filter(([, , outcome]) => outcome !== "unjudged");
    expect([code, stoppers]).toEqual([3, [errorOn("node02", reason)]]);
    expect([statuses(json, "node01").bandwidth, statuses(json, "node02")["nvidia-smi"]]).toEqual(["pass", "pass"]);
  });

  test.each([
    ["bandwidth", "tools/bandwidthTest", "bandwidthTest"],
    ["nccl-2node", "nccl", "all_reduce_perf"],
  ])("an eviction in %s is that node's error, and no fault", async (gate, file, tool) => {
    holdUp("node02", file);
    const run = kube.startRun({}, "--gate", gate);
    await untilHeld("node02", tool);
    const name = kube.podOn("node02", "load");
    const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name } };
    kube.admin(`create --raw /api/v1/namespaces/gpu-ladder/pods/${name}/eviction -f -`, eviction);
    await until(() => kube.podOn("node02", "load") !== name);
    writeFileSync(fileOf("node02", "go-on"), "");
    const { code, json } = await run.done;
    expect([code, findingsOf(json)]).toEqual([3, [errorOn("node02", /load pod ended: EvictionByEvictionAPI/)]]);
  });

  test("a kubelet that restarts costs nothing, and runs no command twice", async () => {
    const goOn = holdUp("node02", "tools/deviceQuery");
    const run = kube.startRun({}, "--gate", "device-query");
    await untilHeld("node02", "deviceQuery");
    kube.stopKubelet("node02");
    goOn();
    await kube.startKubelet("node02");
    expect((await run.done).json).toMatchObject({ asked: "pass", findings: [] });
    expect(readFileSync(fileOf("node02", "ran"), "utf8").match(/^deviceQuery/gm)).toHaveLength(1);
  });

  test("a kubelet that stays away is that node's error: under a command, and for a pod that stays Pending", async () => {
    holdUp("node02", "tools/deviceQuery");
    const run = kube.startRun(IMPATIENT, "--gate", "device-query");
    await untilHeld("node02", "deviceQuery");
    kube.stopKubelet("node02");
    const cut = await run.done;
    const pending = await kube.run(IMPATIENT, "--gate", "firmware");
    await kube.startKubelet("node02");
    expect([cut.code, findingsOf(cut.json)]).toEqual([
      3,
      [errorOn("node02", /kubectl exec in the load pod: .*connection refused/)],
    ]);
    expect(findingsOf(pending.json)).toEqual([errorOn("node02", /no kubelet has taken it up|not Ready/)]);
    expect([statuses(cut.json, "node01")["device-query"], statuses(pending.json, "node01").firmware]).toEqual([
      "pass",
      "pass",
    ]);
  });

  test("a 429 that lasts is that node's error, and one that passes costs nothing", async () => {
    const hook = kube.onHead([
      process.execPath,
      "--import=tsx",
      join(import.meta.dirname, "bench/shed-load.ts"),
      kube.folder,
      "node02",
    ]);
    onTestFinished(() => hook.child.kill());
    await until(() => hook.output.stdout);
    const webhook = {
      name: "shed.example.com",
      clientConfig: {
        url: "https://198.18.255.1:8443",
        caBundle: readFileSync(join(kube.folder, "cert.pem"), "base64"),
      },
      rules: [
        { operations: ["CREATE", "CONNECT"], apiGroups: [""], apiVersions: ["v1"], resources: ["pods", "pods/exec"] },
      ],
      sideEffects: "None",
      admissionReviewVersions: ["v1"],
    };
    const kind = "ValidatingWebhookConfiguration";
    kube.admin("create -f -", {
      apiVersion: "admissionregistration.k8s.io/v1",
      kind,
      metadata: { name: "shed" },
      webhooks: [webhook],
    });
    onTestFinished(() => kube.admin(`delete ${kind} shed --ignore-not-found`));
    const firmware = async () => findingsOf((await kube.run(IMPATIENT, "--gate", "firmware")).json);
    expect(await firmware()).toEqual([errorOn("node02", /could not create a Pod: .*Too many requests/)]);
    writeFileSync(join(kube.folder, "shed-execs"), "");
    expect(await firmware()).toEqual([errorOn("node02", /kubectl exec in the host pod: .*Too many requests/)]);
    const run = kube.startRun({}, "--gate", "firmware");
    await until(() => hasRun("node01", "nvidia-smi") && kube.podOn("node02", "image"));
    kube.admin(`delete ${kind} shed`);
    expect((await run.done).json).toMatchObject({ asked: "pass", findings: [] });
  });

  test("an API server that restarts costs nothing", async () => {
    const goOn = holdUp("node02", "tools/deviceQuery");
    const run = kube.startRun({}, "--gate", "device-query");
    await untilHeld("node02", "deviceQuery");
    kube.restartApiServer();
    goOn();
    expect((await run.done).json).toMatchObject({ asked: "pass", findings: [] });
  });

  test("corruption is not blamed on a node for losing its pod", async () => {
    kube.setFaults(["wrong-values@node01"]);
    // The ranks of node02 outstay the table.
    const model = fileOf("node02", "nccl");
    writeFileSync(
      model,
      `trap 'until [ -e ${fileOf("node02", "go-on")} ]; do sleep 0.1; done' EXIT\n${readFileSync(model, "utf8")}`,
    );
    const run = kube.startRun({}, "--gate", "nccl-2node");
    await until(() => kube.nodes.node01.sh("grep -rls 'Out of bounds' /proc/[0-9]*/root/dev/shm/ladder/*/out || :"));
    kube.admin(`delete pod ${kube.podOn("node02", "load")}`);
    writeFileSync(fileOf("node02", "go-on"), "");
    const { code, json } = await run.done;
    const blamed = json.findings.filter(({ check }) => check === "data.corruption").map(({ node }) => node);
    expect([code, blamed.length > 0, blamed.includes("node02")]).toEqual([1, true, false]);
  });

  test("a node whose pods die in a restart under load fails recheck in the same run", async () => {
    holdUp("node02", "tools/bandwidthTest");
    const run = kube.startRun({}, "--gate", "bandwidth");
    await untilHeld("node02", "bandwidthTest");
    kube.stopKubelet("node02");
    kube.nodes.node02.sh(
      "for task in $(ctr -n k8s.io tasks ls -q); do ctr -n k8s.io tasks kill -a -s KILL $task; done",
    );
    writeFileSync(fileOf("node02", "root/proc/sys/kernel/random/boot_id"), "after-the-restart\n");
    await kube.startKubelet("node02");
    const { code, json } = await run.done;
    expect([code, statuses(json, "node01").bandwidth]).toEqual([1, "pass"]);
    expect(findingsOf(json)).toContainEqual(["node02", "new.boot", "fail", expect.anything()]);
  });

  test("a controller that slept past its lease says so, and closes its windows with new pods", async () => {
    holdUp("node02", "tools/bandwidthTest");
    const run = kube.startRun({ deadlines: { reconnect: "1s" } }, "--gate", "bandwidth", "--nodes", "node02");
    await untilHeld("node02", "bandwidthTest");
    run.child.kill("SIGSTOP");
    await until(() => !kube.objects().length, 90).finally(() => run.child.kill("SIGCONT"));
    const { json } = await run.done;
    expect([findingsOf(json), statuses(json, "node02").recheck]).toEqual([
      [errorOn("node02", /the run's Job/)],
      "pass",
    ]);
  });

  const underLoad = async (changes) => {
    holdUp("node02", "nccl");
    const run = kube.startRun(changes, "--gate", "nccl-2node");
    await untilHeld("node02", "all_reduce_perf");
    return run;
  };

  test("Ctrl-C in a job leaves nothing", async () => {
    const run = await underLoad();
    run.child.kill("SIGINT");
    expect((await run.done).code).toBe(3);
  });

  test("after kill -9 the next run clears what is left, and a run beside it does not", async () => {
    const run = await underLoad();
    const before = kube.objects();
    expect((await kube.run({}, "--gate", "firmware")).code).toBe(0);
    expect(kube.objects()).toEqual(before);
    run.child.kill("SIGKILL");
    await run.done;
    expect([before.length, kube.objects()]).toEqual([7, before]);
    kube.setFaults();
    expect((await kube.run({}, "--gate", "bandwidth")).code).toBe(0);
  });

  test("after kill -9 all of it ends by itself, and not before", async () => {
    const run = await underLoad({ deadlines: { reconnect: "1s" } });
    const deadline = () => Number(kube.admin("get jobs -o jsonpath={.items[0].spec.activeDeadlineSeconds}"));
    await until(() => deadline() > 37);
    expect(kube.objects()).toHaveLength(7);
    expect(await kube.clients()).not.toEqual([]);
    run.child.kill("SIGKILL");
    await until(() => !kube.objects().length, 90);
    await until(async () => !(await kube.clients()).length, 10);
  });

  test("a soak runs, and a bundle collects from the driver's container", async () => {
    const run = kube.startRun({}, "--gate", "soak", "--soak", "4s");
    expect((await run.done).json).toMatchObject({ asked: "pass", findings: [] });
    expect(hasRun("node02", "nv-hostengine")).toBe(true);
    const archive = join(kube.folder, "case.tar.gz");
    const { json } = await kube.startLadder([
      "bundle",
      run.out,
      "--nodes",
      "node02",
      "--out",
      archive,
      "--collect",
      "--json",
    ]).done;
    expect(json.problems).toEqual([]);
    expect(execFileSync("tar", ["-tf", archive], { encoding: "utf8" })).toContain("nvidia-bug-report.log.gz");
  });

  test("a folder of tools reaches the load pods", async () => {
    const [folder, workFolder] = [join(kube.folder, "tools"), join(kube.folder, "work")];
    mkdirSync(folder);
    writeFileSync(
      join(folder, "deviceQuery"),
      '#!/bin/sh\necho own >>"$LADDER_ROOT/../ran"; exec /opt/bench/bin/deviceQuery\n',
      { mode: 0o755 },
    );
    const { json } = await kube.run({ tools: { folder }, workFolder }, "--gate", "device-query");
    expect([json.asked, hasRun("node02", "own\n")]).toEqual(["pass", true]);
  });

  test("a site with SSH launches through Kubernetes", async () => {
    const overSsh = await kube.startSshd();
    const { json } = await kube.run({
      ...overSsh,
      launcher: { type: "kubernetes" },
      kubernetes: { hostImage: undefined },
    });
    for (const { sh } of Object.values(kube.nodes)) sh("pkill -x sshd");
    expect([json.findings, json.verdict]).toEqual([[], "pass"]);
  });

  test("on NVL72 the load pods claim a ComputeDomain of the run's, which goes with it", async () => {
    const profile = "gb200-nvl72";
    kube.setFaults([], profile);
    const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
    kube.admin("create -f -", {
      apiVersion: "apiextensions.k8s.io/v1",
      kind: "CustomResourceDefinition",
      metadata: { name: "computedomains.resource.nvidia.com" },
      spec: {
        group: "resource.nvidia.com",
        scope: "Namespaced",
        names: { kind: "ComputeDomain", plural: "computedomains" },
        versions: [{ name: "v1beta1", served: true, storage: true, schema }],
      },
    });
    await kube.grant({ profile });
    for (const node of ["node01", "node02"]) await kube.offer(node, { "nvidia.com/gpu": "4" });
    const run = kube.startRun({ profile }, "--gate", "nccl-2node");
    const domains = () => JSON.parse(kube.admin("get computedomains -o json")).items;
    await until(() => domains().length);
    // NVIDIA's controller would make this template, with a channel in it.
    const { name } = domains()[0].spec.channel.resourceClaimTemplate;
    kube.admin("create -f -", {
      apiVersion: "resource.k8s.io/v1",
      kind: "ResourceClaimTemplate",
      metadata: { name },
      spec: { spec: { devices: {} } },
    });
    await until(() => kube.admin("get resourceclaims -o name").trim().split("\n").length === 2);
    expect((await run.done).json).toMatchObject({ asked: "pass", findings: [] });
    expect(domains()).toEqual([]);
  });
});
