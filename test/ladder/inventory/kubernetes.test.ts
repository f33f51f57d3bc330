import { afterEach, expect, test, vi } from "vitest";
import { offer } from "../../../ladder/probes/offer.ts";
import { parseWith } from "../../../ladder/probes/probe.ts";
import { Sheet } from "../../../ladder/probes/sheet.ts";
import { unsent } from "../../../ladder/remote/batch.ts";
import { KubernetesError } from "../../../ladder/remote/kubernetes/kubectl.ts";
import { offerOf, usualResources } from "../../../ladder/remote/kubernetes/nodes.ts";
import { loadInventory } from "../../../ladder/run/load-inventory.ts";
import { ladder, saved, scratch } from "../../support/cli.ts";

afterEach(vi.unstubAllEnvs);

const SMALLEST = "cluster: c\nprofile: hgx-h100\nnodes: ['gpu[1-2]']\n";
const IN_PODS = "transport: kubernetes\nkubernetes: { hostImage: a, loadImage: b }\n";
const load = (text) => loadInventory("inventory.yaml", SMALLEST + text).plan;

test.each([
  ["", "mpirun"],
  [IN_PODS, "kubernetes"],
  ["transport: kubernetes\nkubernetes: { hostImage: a }\nlauncher: { type: srun }", "srun"],
  ["kubernetes: { loadImage: b }\nlauncher: { type: kubernetes }", "kubernetes"],
])("the launcher of %j is %s", (text, type) => {
  expect(load(text).launcher.type).toBe(type);
});

test.each([
  ["transport: kubernetes", /hostImage: missing/],
  ["launcher: { type: kubernetes }", /loadImage: missing/],
  ["kubernetes: { hostImage: a }", /nothing uses it/],
  [`${IN_PODS}launcher: { type: mpirun }`, /with mpirun, load runs on the hosts/],
  [`${IN_PODS}launcher: { host: head }`, /launcher.host: it does not apply/],
  ["transport: kubernetes\nkubernetes: { hostImage: a, namespace: ../kube-system }", /namespace/],
  ["transport: kubernetes\nkubernetes: { hostImage: a, resources: { rdma/ib: many } }", /rdma\/ib/],
])("%j is refused", (text, message) => {
  expect(() => load(text)).toThrow(message);
});

test.each([
  [{ "rdma/shared_a": "1k", cpu: "96", "hugepages-2Mi": "0" }, undefined, [["rdma/shared_a", 1, 1000]]],
  [{ "vpc.amazonaws.com/efa": "32", "nvidia.com/mig-1g.10gb": "7" }, undefined, [["vpc.amazonaws.com/efa", 32, 32]]],
  [{ "nvidia.com/hostdev": "0", "nvidia.com/gpu.shared": "8" }, undefined, [["nvidia.com/hostdev", 1, 0]]],
  [{ "rdma/removed": "0", "rdma/ib": "63" }, undefined, [["rdma/ib", 1, 63]]],
  [
    { "rdma/storage": "1" },
    { "example.com/nic": "8", memory: "64Gi", "nvidia.com/gpu": "8" },
    [["example.com/nic", 8, null]],
  ],
])("of %j, with the resources %j, a load pod needs and is offered %j", (allocatable, resources, due) => {
  const { rdma } = offerOf({ allocatable }, resources ?? usualResources([{ allocatable }]));
  expect(rdma.map(({ name, needed, offered }) => [name, needed, offered])).toEqual(due);
});

test("a node is held to the RDMA resources that half of its group has", () => {
  const offers = [
    { "nvidia.com/hostdev": "1" },
    { "nvidia.com/hostdev": "8", "rdma/odd": "1" },
    { "nvidia.com/hostdev": "8" },
  ];
  expect(usualResources(offers.map((allocatable) => ({ allocatable })))).toEqual({ "nvidia.com/hostdev": "8" });
});

test("a dry run needs no kubectl, and a run without one says so before it makes a folder", async () => {
  vi.stubEnv("PATH", scratch());
  const words = ["run", "-i", saved("inventory.yaml", SMALLEST + IN_PODS), "--out", `${scratch()}/out`];
  expect(await ladder(...words, "--dry-run")).toMatchObject({ code: 0, stdout: expect.stringContaining("mpirun") });
  expect(await ladder(...words)).toMatchObject({ code: 2, stderr: expect.stringContaining("kubectl is not on PATH") });
});

test("a scheduler that could not be asked leaves its reason, and no value", () => {
  const sheet = new Sheet([unsent({ name: offer.name, script: "" }, new KubernetesError("the node is not Ready"))]);
  expect(parseWith(offer, sheet)).toBeUndefined();
  expect(sheet.measurements).toMatchObject([{ id: "tool.error", value: "the node is not Ready" }]);
});
