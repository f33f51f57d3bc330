// A small cluster as plain data, and what each gate would measure on it. No command is run and no output parsed.
import { pairOf } from "../../../ladder/model/subject.ts";
import { CLOSING_PROBES, DECLARED } from "../../../ladder/probes/catalogue.ts";
import { gpuPart, portPart } from "../../../ladder/probes/facts.ts";
import { probesFor } from "../../../ladder/probes/reading.ts";
import { targetsOf } from "../../../ladder/probes/targets.ts";

export const RAILS = ["0000:19:00.0", "0000:2b:00.0"];
const GPUS = ["0000:18:00.0", "0000:2a:00.0"].map((pci, index) => ({ pci, index, numaNode: 0 }));
const GPU_PARTS = GPUS.map(gpuPart);
const GPU_PAIR = pairOf(GPU_PARTS[0], GPU_PARTS[1]);
const TOOLS = Object.fromEntries(
  [
    "nvidia-smi",
    "ibstat",
    "deviceQuery",
    "bandwidthTest",
    "p2pBandwidthLatencyTest",
    "all_reduce_perf",
    "mpirun",
    "srun",
    "dcgmi",
  ].map((name) => [name, { path: `/bin/${name}`, sha256: "0" }]),
);

/** What can be wrong, by the part that carries it. A fault moves with its part, and leaves with it. */
export const FAULTS = {
  "slow-copy": "gpu",
  "xid-under-load": "gpu",
  corrupts: "gpu",
  "rail-down": "nic",
  "flaps-under-load": "nic",
  "slow-rail": "nic",
  "crashes-under-load": "chassis",
  "critical-supply": "chassis",
  "fails-site-check": "chassis",
  hangs: "chassis",
};

export class Machine {
  boots = 0;
  xids = [];
  bios = "1";
  vbios = "1";
  /** Whether its release of NCCL changes along with its VBIOS. */
  ncclFollows = false;
  powerLimit = 100;
  isReachable = true;
  latencyUs = 2.5;
  copyGBps = 55;
  /** Of what its rails can carry. */
  railShare = 1;
  /** How many burns it has begun, and what each does besides its work: it may change the burn's values, or the machine. */
  burns = 0;
  inBurn = () => {};

  constructor(
    readonly place: number,
    private readonly serial: () => string,
  ) {
    this.chassis = this.newPart();
    this.gpus = GPUS.map(() => this.newPart());
    this.nics = RAILS.map(() => this.newPart());
  }

  newPart() {
    return { serial: this.serial(), faults: new Set(), losses: 0 };
  }

  get parts() {
    return [this.chassis, ...this.gpus, ...this.nics];
  }

  /** The last GPU or adapter is the one that is struck, swapped and replaced. */
  partFor(fault) {
    return { gpu: this.gpus[1], nic: this.nics[1], chassis: this.chassis }[FAULTS[fault]];
  }

  has(fault) {
    return this.parts.some(({ faults }) => faults.has(fault));
  }

  reboot() {
    this.boots++;
    this.xids = [];
    for (const nic of this.nics) nic.losses = 0;
  }

  /** Returns the faults that the load brought out. */
  load() {
    if (this.has("xid-under-load")) this.xids.push(`line ${this.serial()}`);
    for (const nic of this.nics) if (nic.faults.has("flaps-under-load")) nic.losses += 2;
    if (this.has("crashes-under-load")) this.reboot();
    return ["xid-under-load", "flaps-under-load", "crashes-under-load"].filter((fault) => this.has(fault));
  }

  facts() {
    const ports = RAILS.map((pci, index) => ({
      ...{ pci, adapter: `mlx5_${index}`, number: 1, psid: "A", rateGbps: 400, linkLayer: "InfiniBand" },
      active: !this.nics[index].faults.has("rail-down"),
      leaf: { name: `leaf-${index}`, guid: `0x${index}`, port: this.place },
    }));
    const bootId = `${this.chassis.serial} ${this.boots}`;
    return { hostname: "", home: "", bootId, hypervisor: false, gpus: GPUS, ports, tools: TOOLS, ncclSettings: [] };
  }
}

function measured(id, value, subject, more) {
  return { id, value, from: DECLARED.get(id)?.probe.name, part: subject?.label, subject, ...more };
}

function all(values, subject) {
  return Object.entries(values).map(([id, value]) => measured(id, value, subject));
}

const sameEverywhere = (ids) => Object.fromEntries(ids.split(" ").map((id) => [id, "1"]));

const CONSTANT = [
  ...all({
    ...sameEverywhere("bmc.version os.version kernel.version driver.version ofed.version cuda.version cudnn.version"),
    ...sameEverywhere("container-toolkit.version nccl.settings driver.flavour"),
    ...{ "os.auto-upgrades": "off", "driver.next-kernel": "ready", "gpu.count": 2, "gpu.pci-count": 2 },
    ...sameEverywhere("cpu.model cpu.threads"),
    ...{ "cpu.sockets": 2, "cpu.cores": 8, "memory.size": 2015, "nvme.count": 0, "nvme.capacity": 0 },
  }),
  ...all(sameEverywhere("gpu.inforom gpu.gsp"), GPU_PARTS[0]),
  ...GPU_PARTS.flatMap((part) =>
    all({ "gpu.ecc-errors": 0, "gpu.memory-repair": "none", "gpu.slowdown": "none" }, part),
  ),
  measured("topo.p2p", "OK", GPU_PAIR),
];

function railValues(nic, port, position) {
  const part = portPart(port);
  const leaf = { like: port.leaf.guid };
  return [
    ...all({ "rail.device-file": "present", "rail.link-losses": nic.losses, "rail.receive-errors": 0 }, part),
    measured("rail.state", port.active ? "Active/LinkUp" : "Down/Polling", part),
    measured("rail.rate", port.active ? 400 : null, part, port.active ? {} : { moot: true }),
    measured("rail.link-layer", "InfiniBand", part),
    measured("rail.leaf", `rail ${position + 1}`, part, leaf),
  ];
}

function readingOf(machine, target, among) {
  const probes = probesFor(target, among).map(({ name }) => name);
  const { ports, bootId } = machine.facts();
  const supply = { kind: "part", label: "PSU_1" };
  const measurements = [
    ...CONSTANT,
    ...all({ "host.boot-id": bootId, "host.serial": machine.chassis.serial }),
    measured("bios.version", machine.bios),
    measured("nccl.version", machine.ncclFollows ? machine.vbios : "1"),
    ...machine.gpus.flatMap(({ serial }, index) =>
      all({ "gpu.uuid": serial, "gpu.vbios": machine.vbios, "gpu.power-limit": machine.powerLimit }, GPU_PARTS[index]),
    ),
    ...machine.nics.map(({ serial }, index) => measured("nic.guid", serial, portPart(ports[index]))),
    ...target.rails.flatMap(({ name }, position) => {
      const index = RAILS.indexOf(name);
      if (index >= 0) return railValues(machine.nics[index], ports[index], position);
      return measured("rail.state", "missing", { kind: "part", label: name, address: name });
    }),
    ...(machine.xids.length
      ? [measured("gpu.xid", "Xid 74", GPU_PARTS[1], { quote: machine.xids.at(-1), xid: { code: 74 } })]
      : [measured("gpu.xid", "none")]),
    measured("redfish.version", "1", supply, { like: supply.label }),
    ...(machine.has("critical-supply") ? [measured("redfish.health", "Critical, Enabled", supply)] : []),
  ];
  return { probes, measurements: measurements.filter(({ from }) => probes.includes(from)) };
}

const CORRUPTION = { id: "data.corruption", value: "wrong values at 1048576 bytes" };
const UNREACHABLE = [{ id: "tool.error", value: "unreachable", part: "ssh" }];

const NODE_GATES = {
  "device-query": (machine) =>
    machine.has("hangs")
      ? [{ id: "tool.error", value: "it did not finish within its deadline", part: "deviceQuery", mishap: "hung" }]
      : [measured("cuda.count", 2), measured("cuda.peer-access", "yes", GPU_PAIR)],
  bandwidth: ({ gpus, copyGBps }) =>
    gpus.map(({ faults }, index) =>
      measured("copy.host-to-device", faults.has("slow-copy") ? 49.9 : copyGBps, GPU_PARTS[index]),
    ),
  p2p: ({ latencyUs }) => all({ "p2p.access": "yes", "p2p.latency": latencyUs }, GPU_PAIR),
  "nccl-1node": (machine) => [...(machine.has("corrupts") ? [CORRUPTION] : []), measured("nccl.node-busbw", 480)],
  burn: (machine, { siteChecks }) => [
    measured("burn.exit", machine.has("fails-site-check") && siteChecks[0].command !== "true" ? 1 : 0),
  ],
};

function burnOn(machine, seconds) {
  const values = { tflops: 400, slowdown: "none", landed: 100, gap: 1, celsius: 60, isWrong: false, isLost: false };
  machine.inBurn(++machine.burns, values);
  const { tflops, slowdown, landed, gap, celsius, isWrong, isLost } = values;
  const measurements = [
    ...(isWrong ? [CORRUPTION] : []),
    ...(isLost ? [{ id: "tool.error", value: "the connection was lost", part: "burn" }] : []),
    ...all({ "soak.load": values.load ?? "dcgm", "soak.landed": landed }),
    measured("soak.gap", gap, undefined, { mishap: gap > 30 ? "hung" : undefined }),
    ...GPU_PARTS.flatMap((part, index) =>
      all(
        {
          "gemm.speed": index ? tflops : (values.othersTflops ?? 400),
          "soak.slowdown": index ? slowdown : "none",
          "soak.temperature": celsius,
        },
        part,
      ),
    ),
  ];
  return { measurements, seconds, isLost, gpus: [], keep() {} };
}

function loopOn(workload, machines) {
  if (machines.some(({ isReachable }) => !isReachable)) return [{ id: "tool.fault", value: "a rank died" }];
  if (machines.some((machine) => machine.has("corrupts"))) return [CORRUPTION];
  const trouble = machines.flatMap(({ loopTrouble }) => loopTrouble?.(machines) ?? []);
  if (trouble.length) return trouble;
  const speed = Math.min(...machines.map(({ loopGBps = () => 480 }) => loopGBps(machines)));
  return [
    {
      id: "soak.busbw",
      value: speed,
      like: workload.path,
      due: workload.path === "local" ? "nccl.node-busbw" : "nccl.unit-busbw",
    },
    { id: "loop.usual-busbw", value: speed },
    { id: "loop.seconds", value: workload.seconds },
  ];
}

function jobOn(workload, hosts, machines) {
  if (workload.check === "soak.busbw") return loopOn(workload, machines);
  const usesRail = ({ rails }, index) => rails.some(({ name }) => name === RAILS[index]);
  const isSlow = machines.some(({ nics }, at) =>
    nics.some(({ faults }, index) => faults.has("slow-rail") && usesRail(hosts[at], index)),
  );
  const speed =
    (workload.check === "nccl.rail-busbw" ? 48 : 48 * hosts[0].rails.length) *
    (isSlow ? 0.5 : Math.min(...machines.map(({ railShare }) => railShare)));
  return [
    ...(machines.some((machine) => machine.has("corrupts")) ? [CORRUPTION] : []),
    { id: workload.check, value: speed, like: workload.id },
    ...hosts.flatMap(({ name: node }) => [
      { id: "nccl.transport", value: "IB", node },
      { id: "nccl.gpudirect", value: 0, node },
      { id: "nccl.adapters", value: "rails", due: "rails", node },
    ]),
  ];
}

/** `machineOf` gives the machine that answers to a name. `witness` is told of each fault that a load brought out. */
export function measurerOf(plan, machineOf, witness) {
  const taken = (measurements) => ({ measurements, ms: 3_600_000 });
  const isReached = (name) => machineOf(name)?.isReachable;
  const load = (name) => {
    for (const fault of machineOf(name).load()) witness(name, fault);
  };
  return {
    async read(nodes, known, done) {
      const fresh = nodes.filter(isReached).map((node) => [node, { facts: machineOf(node).facts() }]);
      const targets = targetsOf(plan, new Map([...known, ...fresh]));
      for (const node of nodes) {
        const target = targets.get(node);
        done(
          isReached(node)
            ? { node, target, reading: readingOf(machineOf(node), target) }
            : { node, troubles: UNREACHABLE },
        );
      }
    },
    async readAgain(target, isKept) {
      const reading = isReached(target.name)
        ? readingOf(machineOf(target.name), target, CLOSING_PROBES)
        : { probes: [], measurements: UNREACHABLE };
      isKept?.(reading);
      return reading;
    },
    pause: async () => {},
    burn: async ({ name }, seconds) => burnOn(machineOf(name), seconds),
    checkIdle: async () => taken([]),
    async measure(gate, { name }) {
      const machine = machineOf(name);
      if (gate.id === "nccl-1node") load(name);
      return taken(NODE_GATES[gate.id](machine, plan));
    },
    async runJob(_, workload, hosts) {
      for (const { name } of hosts) load(name);
      return taken(
        jobOn(
          workload,
          hosts,
          hosts.map(({ name }) => machineOf(name)),
        ),
      );
    },
    launcherProblem: async () => undefined,
  };
}
