import { expect, test } from "vitest";
import { demo, expectCaught } from "../../support/fault-table.ts";

const GPU = "GPU 5 (0000:ab:00.0)";
const RAIL = "mlx5_4 (0000:9b:00.0)";

test.concurrent.for([
  ["unreachable", "firmware", "error", "tool.error", "ssh"],
  ["duplicate-node", "firmware", "fail", "host.boot-id", "", ["node01", "node03"]],
  ["bios-skew", "firmware", "fail", "bios.version"],
  ["bmc-skew", "firmware", "fail", "bmc.version"],
  ["vbios-skew", "firmware", "fail", "gpu.vbios", GPU],
  ["nic-firmware-skew", "firmware", "fail", "nic.firmware", RAIL],
  ["nvswitch-firmware-skew", "firmware", "fail", "nvswitch.firmware", "0000:08:00.0"],
  ["cpld-skew", "firmware", "fail", "redfish.version", "CPLDMB_0"],
  ["bmc-part-missing", "firmware", "fail", "redfish.parts", "CPLDMB_0, PSU_3"],
  ["kernel-skew", "firmware", "fail", "kernel.version"],
  ["nccl-version-skew", "firmware", "fail", "nccl.version"],
  ["nccl-env-drift", "firmware", "fail", "nccl.settings"],
  ["fabric-manager-mismatch", "firmware", "fail", "fabric-manager.version"],
  ["sudo-denied", "nvidia-smi", "unjudged", "gpu.xid"],
  ["smi-hang", "nvidia-smi", "error", "tool.error", "nvidia-smi"],
  ["gpu-busy", "nvidia-smi", "error", "node.busy"],
  ["driver-library-mismatch", "nvidia-smi", "fail", "tool.fault"],
  ["gpu-missing", "nvidia-smi", "fail", "gpu.count", "0000:ab:00.0"],
  ["gpu-lost", "nvidia-smi", "fail", "gpu.xid", "0000:ab:00.0"],
  ["xid-in-log", "nvidia-smi", "fail", "gpu.xid", GPU],
  ["nvlink-log-error", "nvidia-smi", "fail", "kernel.error", "driver"],
  ["ecc-uncorrectable", "nvidia-smi", "fail", "gpu.ecc-errors", GPU],
  ["remap-pending", "nvidia-smi", "fail", "gpu.memory-repair", GPU],
  ["remap-failed", "nvidia-smi", "fail", "gpu.memory-repair", GPU],
  ["ecc-off", "nvidia-smi", "fail", "gpu.ecc-mode", GPU],
  ["mig-enabled", "nvidia-smi", "fail", "gpu.mig", GPU],
  ["persistence-off", "nvidia-smi", "fail", "gpu.persistence", GPU],
  ["compute-mode", "nvidia-smi", "fail", "gpu.compute-mode", GPU],
  ["power-capped", "nvidia-smi", "fail", "gpu.power-limit", GPU],
  ["thermal-slowdown", "nvidia-smi", "fail", "gpu.slowdown", GPU],
  ["gpu-pcie-x8", "nvidia-smi", "fail", "gpu.pcie-width", GPU],
  ["rail-down", "ibstat", "fail", "rail.state", RAIL],
  ["rail-no-sm", "ibstat", "fail", "rail.state", RAIL],
  ["rail-half-rate", "ibstat", "fail", "rail.rate", RAIL],
  ["rail-vanished", "ibstat", "fail", "rail.state", "0000:9b:00.0"],
  ["rails-swapped", "ibstat", "fail", "rail.leaf", "mlx5_0"],
  ["nic-pcie-x8", "ibstat", "fail", "rail.pcie-width", RAIL],
  ["nic-uplink-x4", "ibstat", "fail", "rail.pcie-width", RAIL],
  ["fabric-manager-dead", "topo", "fail", "fabric.service", "nv-fabricmanager"],
  ["nvlink-down", "topo", "fail", "nvlink.count", GPU],
  ["gpu-isolated", "topo", "fail", "topo.gpu-path", /^GPU 5 \(0000:ab:00.0\)$/],
  ["acs-on", "topo", "fail", "topo.acs", RAIL],
  ["uvm-missing", "device-query", "fail", "tool.fault"],
  ["tool-missing", "device-query", "error", "tool.error", "deviceQuery"],
  ["slow-host-copy", "bandwidth", "fail", "copy.host-to-device", GPU],
  ["slow-pair", "p2p", "fail", "p2p.one-way", `GPU 1 (0000:2a:00.0) - ${GPU}`],
  ["slow-latency", "p2p", "fail", "p2p.latency", /^GPU 5 \(0000:ab:00.0\)$/],
  ["no-peer-access", "device-query", "fail", "cuda.peer-access", `GPU 1 (0000:2a:00.0) - ${GPU}`],
  ["xid-under-load", "recheck", "fail", "new.xid", "0000:db:00.0"],
  ["link-flap", "recheck", "fail", "new.link-downs", "mlx5_1"],
  ["rebooted", "recheck", "fail", "new.boot"],
  ["fabric-manager-restart", "recheck", "fail", "new.fabric-restart"],
  ["psu-lost", "recheck", "fail", "changed.redfish.health", "PSU"],
  ["bmc-dies", "recheck", "unjudged", "changed.redfish.version"],
  ["pcie-fatal-error", "recheck", "fail", "new.kernel-error", "0000:"],
  ["machine-check", "recheck", "fail", "new.kernel-error"],
  ["ecc-storm", "recheck", "fail", "new.corrected-ecc", "GPU"],
])("%s is caught at %s", expectCaught);

test.concurrent("a tray that is alone in its IMEX domain is caught at topo", async () => {
  const { code, json } = await demo("--profile", "gb200-nvl72", "--size", 4, "--inject", "imex-alone@node03");
  expect(json.findings).toMatchObject([{ gate: "topo", node: "node03", check: "fabric.imex-members", observed: 1 }]);
  expect(code).toBe(1);
});

test.concurrent("a GPU that is slow to all its peers is one finding", async () => {
  const { json } = await demo("--size", 1, "--inject", "slow-peer-row@node01", "--gate", "p2p");
  expect(json.findings).toMatchObject([{ check: "p2p.one-way", part: GPU, outcome: "fail" }]);
});

test.concurrent.for(["no-peer-access", "slow-pair", "slow-latency", "slow-host-copy"])(
  "%s is caught by both tools",
  async (fault) => {
    for (const extra of [[], ["--inject", "nvbandwidth-only"]]) {
      const { json } = await demo("--size", 1, "--inject", `${fault}@node01`, "--gate", "bandwidth,p2p", ...extra);
      expect(json.findings.map(({ outcome, part }) => [outcome, part.includes(GPU)])).toContainEqual(["fail", true]);
      expect(json.findings.filter(({ outcome }) => outcome !== "fail")).toEqual([]);
    }
  },
);
