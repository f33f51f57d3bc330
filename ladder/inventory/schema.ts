import { type Static, type TObject, type TProperties, type TSchema, Type } from "@sinclair/typebox";
import { AREAS } from "../model/kind.ts";
import { COLLECTIVES } from "./collectives.ts";
import { DURATION } from "./duration.ts";

const { Optional, Array: List } = Type;

/** No unknown keys. A key with a default may be left out, and is always there after validation. */
function section<P extends TProperties>(properties: P, options: object = {}): TObject<P> {
  const schema = Type.Object(properties, { additionalProperties: false, ...options });
  const required = (schema.required ?? []) as string[];
  return Object.assign(schema, { required: required.filter((key) => properties[key]?.default === undefined) });
}

function mapOf<T extends TSchema>(value: T, description: string, keys = "^[^_]") {
  const options = {
    type: "object",
    propertyNames: { pattern: keys },
    additionalProperties: value,
    default: {},
    description,
  };
  return Type.Unsafe<Record<string, Static<T>>>(options);
}

function oneOf<const T extends string>(values: T[], options: object = {}) {
  return Type.Unsafe<T>({ type: "string", enum: values, ...options });
}

const text = (description: string, options: object = {}) => Type.String({ minLength: 1, description, ...options });
const flag = (description: string, fallback: boolean) => Type.Boolean({ description, default: fallback });
const texts = (description: string) => List(Type.String(), { description, default: [] });
const duration = (description: string, fallback: string) => text(description, { pattern: DURATION, default: fallback });
const VARIABLE_NAME = "^[A-Za-z_][A-Za-z0-9_]*$";
const fromEnv = text("The name of a variable of the controller, whose value is stored nowhere", {
  pattern: VARIABLE_NAME,
});
/** A variable's value, or the name of the controller's variable that holds it. */
export type Variable = string | { fromEnv: string };
const variables = (description: string) =>
  mapOf(Type.Unsafe<Variable>({ ...section({ fromEnv }), type: ["string", "object"] }), description, VARIABLE_NAME);
const hostlist = text("A hostlist, such as gpu[001-064]");
const reason = text("Why, in words for the report");
const port = Type.Integer({ minimum: 1, maximum: 65_535 });
const user = text("A login name", { pattern: "^[^-\\s]\\S*$" });
const address = text("A host name or IP address", { pattern: "^[^-\\s][^\\s@]*$" });

const NUMBER_LIMITS = [
  "cpu.sockets",
  "cpu.cores",
  "memory.size",
  "memory.modules",
  "memory.speed",
  "nvme.count",
  "nvme.capacity",
  "gpu.count",
  "gpu.memory",
  "gpu.pcie-gen",
  "gpu.pcie-width",
  "gpu.uplink-width",
  "gpu.power-limit",
  "gpu.temperature-margin",
  "rail.count",
  "rail.rate",
  "rail.pcie-width",
  "rail.pcie-gen",
  "roce.mtu",
  "link.raw-ber",
  "link.effective-ber",
  "link.symbol-ber",
  "fabric.link-rate",
  "rdma.rate",
  "rdma.latency",
  "rdma.uplink-rate",
  "nvlink.count",
  "nvlink.rate",
  "cuda.sms",
  "copy.host-to-device",
  "copy.device-to-host",
  "p2p.one-way",
  "p2p.two-way",
  "p2p.latency",
  "nccl.node-busbw",
  "nccl.pair-busbw",
  "nccl.rail-busbw",
  "nccl.pair-nvlink-busbw",
  "nccl.unit-busbw",
  "nccl.unit-nvlink-busbw",
  "nccl.all_gather-busbw",
  "nccl.reduce_scatter-busbw",
  "nccl.alltoall-busbw",
  "gemm.speed",
] as const;
const TEXT_LIMITS = [
  "cpu.model",
  "nvme.model",
  "gpu.model",
  "gpu.persistence",
  "gpu.compute-mode",
  "gpu.mig",
  "gpu.ecc-mode",
  "driver.flavour",
  "topo.gpu-path",
  "topo.nic-path",
  "host.iommu",
  "cuda.capability",
  "roce.trust",
  "roce.pfc",
  "roce.ecn",
] as const;

export type NumberLimitId = (typeof NUMBER_LIMITS)[number];
export type TextLimitId = (typeof TEXT_LIMITS)[number];
export type LimitId = NumberLimitId | TextLimitId;

/** One key for each limit; `wrap` says what stands there. */
function limitTable<T>(wrap: (value: TSchema) => TSchema, description: string) {
  const entries = [
    ...NUMBER_LIMITS.map((id) => [id, wrap(Type.Number({ minimum: 0 }))]),
    ...TEXT_LIMITS.map((id) => [
      id,
      wrap(Type.Unsafe({ type: ["string", "array"], minLength: 1, minItems: 1, items: { type: "string" } })),
    ]),
  ];
  const properties = Object.fromEntries(entries);
  return Type.Unsafe<Partial<Record<LimitId, T>>>({
    type: "object",
    properties,
    additionalProperties: false,
    default: {},
    description,
  });
}

export type LimitValue = number | string | string[];
export interface SourcedLimit {
  value: LimitValue;
  source: string;
}

const Traits = section({
  nvswitches: Type.Integer({ minimum: 0, description: "NVSwitches whose firmware the host can read" }),
  fabricManager: Type.Boolean({ description: "The fabric manager runs on the node" }),
  nvlsm: Type.Boolean({ description: "The NVLink subnet manager runs too, and needs the InfiniBand user tools" }),
  fabricState: Type.Boolean({ description: "nvidia-smi reports each GPU's fabric registration" }),
  multiNodeNvlink: Type.Boolean({ description: "NVLink joins the nodes, through IMEX" }),
  pciePeers: Type.Boolean({ description: "Peer traffic crosses PCIe switches, so ACS must not redirect it" }),
  ringLimitGBps: Optional(Type.Number({ description: "The busbw that NVLink or PCIe allows a ring" })),
  railPcieGBps: Optional(Type.Number({ description: "What an adapter's PCIe link carries" })),
  railsOneByOne: Optional(
    Type.Boolean({ description: "Each rail is proved by a job of its own; the default where there is no NVLink" }),
  ),
  messageGiB: Type.Integer({ minimum: 1, description: "The message size at which busbw is judged" }),
});
export type Traits = Static<typeof Traits>;

export const Profile = section({
  extends: Optional(text("The profile that this one changes")),
  title: Optional(text("The platform's name in the report")),
  traits: Optional(Type.Unsafe<Partial<Traits>>({ ...Traits, required: [] })),
  limits: limitTable<SourcedLimit>(
    (value) => section({ value, source: text("Where the figure comes from") }),
    "Limits by check",
  ),
  notApplicable: List(oneOf([...NUMBER_LIMITS, ...TEXT_LIMITS]), {
    default: [],
    description: "Limits that the platform has no use for",
  }),
});
export type Profile = Static<typeof Profile>;

const pin = Optional(text("The agreed version, compared as text"));
const pins = (description: string) => {
  const { default: _, ...withoutDefault } = mapOf(Type.String(), description);
  return Type.Unsafe<Record<string, string>>(withoutDefault);
};
const Versions = section(
  {
    bios: pin,
    bmc: pin,
    vbios: pin,
    inforom: pin,
    gsp: pin,
    nvswitch: pin,
    os: pin,
    kernel: pin,
    driver: pin,
    ofed: pin,
    cuda: pin,
    cudnn: pin,
    nccl: pin,
    containerToolkit: pin,
    imageCuda: pin,
    imageNccl: pin,
    nic: mapOf(Type.String(), "Adapter firmware by PSID"),
    modules: Optional(pins("Firmware of optics and active cables by part number; * matches any text")),
    nvme: Optional(pins("Drive firmware by model; * matches any text")),
    redfish: mapOf(Type.String(), "Firmware by Redfish id; * matches any text"),
    site: mapOf(Type.String(), "Versions that site checks capture, by name"),
  },
  { default: {}, description: "The agreed versions. What is not pinned must agree across its group" },
);
export type Versions = Static<typeof Versions>;

const path = Optional(text("The program's path on the nodes"));
const ToolPaths = section(
  {
    deviceQuery: path,
    bandwidthTest: path,
    nvbandwidth: path,
    p2pBandwidthLatencyTest: path,
    all_reduce_perf: path,
    all_gather_perf: path,
    reduce_scatter_perf: path,
    alltoall_perf: path,
    "nvidia-smi": path,
    ibstat: path,
    mlxlink: path,
    mstlink: path,
    mlnx_qos: path,
    ethtool: path,
    ibnetdiscover: path,
    ibqueryerrors: path,
    sminfo: path,
    ib_write_bw: path,
    ib_write_lat: path,
    dcgmi: path,
    gpu_burn: path,
    "gpu-burn": path,
    nvcc: path,
    mpirun: path,
    srun: path,
    sshd: path,
    folder: Optional(text("A local folder of programs, with their libraries in lib/, to copy to the nodes")),
  },
  { default: {}, description: "Where tools are, if not on PATH or in the usual places" },
);
export type ToolName = Exclude<keyof Static<typeof ToolPaths>, "folder">;

/** What the inventory says of all nodes, and a group may say again for its own. */
const ordered = {
  profile: Optional(text("The platform, such as hgx-h100")),
  virtual: Optional(Type.Boolean({ description: "The nodes are virtual machines: bare-metal checks do not apply" })),
  rails: Optional(
    List(text("A PCI address or an adapter name, with :PORT if not port 1"), { description: "The compute adapters" }),
  ),
  linkLayer: Optional(oneOf(["InfiniBand", "Ethernet"], { description: "The rails' link layer; Ethernet is RoCE" })),
  versions: Versions,
  thresholds: limitTable<LimitValue>((value) => value, "Limits that replace the profile's, by check"),
  tools: ToolPaths,
};

const bmc = {
  address: Optional(text("HOST or HOST:PORT; {node} stands for the node's name")),
  user: Optional(text("The Redfish login")),
  passwordEnv: Optional(text("The environment variable that holds the password")),
  fingerprint: Optional(text("The certificate's SHA-256 fingerprint", { pattern: "^([0-9A-Fa-f]{2}:?){32}$" })),
  ca: Optional(text("A PEM file with the authority that signed the certificate")),
};

const NodeEntry = section({
  name: hostlist,
  address: Optional(text("Where to connect; a hostlist if the name is one", { pattern: address.pattern })),
  port: Optional(port),
  user: Optional(user),
  launchAs: Optional(text("The name that the launcher knows it by; a hostlist if the name is one")),
  replaces: Optional(text("For a spare: the node whose place it takes; a hostlist if the name is one")),
  rack: Optional(text("Where a technician finds it")),
  position: Optional(text("Its place in the rack, such as U22")),
  bmc: Optional(section(bmc)),
});
export type NodeEntry = Static<typeof NodeEntry>;

const pattern = text("A regular expression with one capture group");
const SiteCheck = section({
  id: text("The gate's id", { pattern: "^[a-z][a-z0-9-]*$" }),
  command: text("A shell command, run on every node"),
  showCommand: Optional(Type.Boolean({ description: "The reports show the command's text" })),
  after: text("The gate that it follows"),
  load: flag("It uses the GPUs, so they must be idle, and recheck follows", true),
  dependsOn: Optional(
    List(oneOf([...AREAS]), {
      minItems: 1,
      description: "The areas whose change makes its result stale; by default all",
    }),
  ),
  deadline: duration("How long it may take", "10m"),
  exitCode: Type.Integer({ default: 0, description: "The exit code that passes" }),
  number: Optional(
    section({ pattern, unit: Optional(text("Its unit")), min: Optional(Type.Number()), max: Optional(Type.Number()) }),
  ),
  versions: mapOf(pattern, "Versions for the matrix, by name"),
});
export type SiteCheck = Static<typeof SiteCheck>;

const approver = text("Who agreed to it");
const Waiver = section({
  node: Optional(text("A node or a hostlist; left out for a switch or a link, which `part` then names")),
  check: text("The check's id"),
  part: Optional(text("A PCI address, an adapter or a switch; without it, the whole node")),
  reason,
  approver,
  expires: text("The last day that it holds, as YYYY-MM-DD", { pattern: "^\\d{4}-\\d\\d-\\d\\d$" }),
  worst: Optional(Type.Number({ description: "The worst number that it covers" })),
  observed: Optional(
    Type.Array(text("As a finding gives it"), { minItems: 1, description: "The only values that it covers" }),
  ),
});
export type Waiver = Static<typeof Waiver>;

/** A gate that has settings is turned on by `true` too. */
function optionalGate<P extends TProperties>(properties: P, description: string) {
  const schema = { ...section(properties), type: ["boolean", "object"], description };
  return Optional(Type.Unsafe<boolean | Static<TObject<P>>>(schema));
}

const Fabric = {
  uplinks: Optional(
    Type.Unsafe<number | Record<string, number>>({
      type: ["integer", "object"],
      minimum: 0,
      additionalProperties: { type: "integer", minimum: 0 },
      description: "The uplinks of each leaf: a number, or one for each pattern of names, where * matches any text",
    }),
  ),
  perSpine: Optional(
    Type.Integer({ minimum: 0, description: "The fewest links between a leaf and each of its spines" }),
  ),
  firmware: Optional(pins("Switch firmware by PCI device id, such as 0xd2f0; * matches any")),
};
export type FabricSettings = Static<TObject<typeof Fabric>>;

const Rdma = {
  memory: Optional(
    oneOf(["gpu", "host"], { description: "host is for a perftest without CUDA, and proves no GPUDirect" }),
  ),
  port: Optional({
    ...port,
    maximum: 65_000,
    description: "The first TCP port of perftest's servers; 18515 by default",
  } as typeof port),
  args: Optional(List(Type.String(), { description: "More arguments for ib_write_bw into GPU memory" })),
};
export type RdmaSettings = Static<TObject<typeof Rdma>>;

const Soak = section({
  duration: text("The time under load that each node owes", { pattern: DURATION }),
  segment: Optional(text("The length of one burn with its all-reduce; 15m by default", { pattern: DURATION })),
  load: Optional(oneOf(["dcgm", "gpu-burn"], { description: "By default DCGM where the node has it" })),
  command: Optional(text("The site's own load. It must keep every GPU busy for $LADDER_SECONDS, and exit 0")),
});
export type SoakSettings = Static<typeof Soak>;

const objectName = (description: string, options: object = {}) =>
  text(`${description}, as a name in lower case`, { pattern: "^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$", ...options });
const image = (description: string) => Optional(text(description, { pattern: "^\\S+$" }));

const Kubernetes = section(
  {
    context: Optional(text("A context of your kubeconfig; by default the current one")),
    namespace: objectName("A namespace that allows privileged pods", { default: "gpu-ladder" }),
    hostImage: image("Any image with a shell, for the pods that read the nodes"),
    loadImage: image("An image with the benchmarks, Open MPI and OpenSSH, for the gates that apply load"),
    imagePullSecrets: List(objectName("A Secret in the namespace"), { default: [] }),
    resources: Optional(
      Type.Unsafe<Record<string, string>>({
        type: "object",
        additionalProperties: text("A quantity, such as 1 or 64Gi", { pattern: "^[0-9.]+[A-Za-z]{0,2}$" }),
        description: "What a load pod requests besides GPUs; by default the RDMA resources that like nodes have",
      }),
    ),
    privileged: flag("Load pods are privileged, for a cluster whose tenants reach RDMA that way", false),
    runtimeClass: Optional(objectName("The load pods' RuntimeClass, where NVIDIA's is not the default")),
    port: {
      ...port,
      default: 22_022,
      description: "The TCP port of the load pods' sshd, on the hosts' network",
    } as typeof port,
    startDeadline: duration("How long a pod may take to start, with the pull of its image", "15m"),
  },
  { description: "For `transport: kubernetes`, or `launcher.type: kubernetes`" },
);
export type KubernetesSettings = Static<typeof Kubernetes>;

const Rollout = section(
  {
    versions: { ...Versions, description: "The versions that the upgrade installs" } as typeof Versions,
    upgrade: text("A shell command that installs them on one node, whose name is in $LADDER_NODE"),
    rollback: Optional(text("A shell command that puts the earlier versions back")),
    reboot: flag("Reboot the node after either command", true),
    rebootCommand: text("A shell command that reboots or power-cycles it", { default: "$SUDO systemctl reboot" }),
    onController: List(oneOf(["upgrade", "rollback", "reboot"]), {
      default: [],
      description: "The commands that run on this machine, and not on the node",
    }),
    scheduler: oneOf(["slurm", "kubernetes", "none"], { description: "What gives the nodes their work" }),
    slurm: section(
      {
        host: Optional({
          ...address,
          description: "Where scontrol runs; by default launcher.host, or else this machine",
        } as typeof address),
        bin: Optional(text("The folder of Slurm's programs there, if they are not on PATH")),
        sudo: flag("Run them through sudo", false),
      },
      { default: {} },
    ),
    context: Optional(text("The Kubernetes context, where the inventory has no section `kubernetes`")),
    batches: List(Type.Integer({ minimum: 1 }), {
      minItems: 1,
      default: [1, 4],
      description: "The sizes of the batches; the last repeats",
    }),
    watch: duration("How long an upgraded node is watched before it goes back", "30m"),
    budget: Type.Integer({ minimum: 0, default: 0, description: "How many nodes may fail before the rollout halts" }),
    maxOut: Optional(
      Type.Integer({ minimum: 2, description: "The most nodes that it has drained at once; by default two batches" }),
    ),
    allow: List(oneOf(["kill-jobs", "force-eviction", "delete-pod-data"]), {
      default: [],
      description: "What it may do to empty a node. The first two wait for deadlines.drain",
    }),
    deadlines: section(
      {
        drain: duration("Waiting for a node to be empty", "12h"),
        upgrade: duration("The upgrade or the rollback. One that takes longer is left running", "1h"),
        reboot: duration("Until the node answers with a new boot id", "20m"),
        settle: duration("From then until its services and links are up", "5m"),
      },
      { default: {} },
    ),
  },
  { description: "For `ladder rollout`" },
);
export type RolloutKey = Static<typeof Rollout>;

export const Inventory = section(
  {
    cluster: text("The cluster's name"),
    customer: Optional(text("For the report")),
    supplier: Optional(text("For the report")),
    ticket: Optional(text("The delivery ticket")),
    watermark: Optional(text("A word for every page of the report; it stays once recorded")),
    paper: oneOf(["A4", "Letter"], { default: "A4", description: "The PDF's paper size" }),
    nodes: List(Type.Unsafe<string | NodeEntry>({ ...NodeEntry, type: ["string", "object"] }), {
      minItems: 1,
      description: "Every node that was ordered",
    }),
    ...ordered,
    groups: mapOf(section({ nodes: hostlist, ...ordered }), "Nodes that differ from the rest"),
    units: mapOf(hostlist, "Scalable units. Without them, the nodes of one platform are one"),
    profiles: mapOf(Profile, "The site's own profiles"),
    cabling: section(
      {
        railOptimised: Optional(
          Type.Boolean({
            description: "true: a leaf serves one rail. false: no pattern. Unset: the nodes on a leaf must agree",
          }),
        ),
        plan: Optional(text("A CSV file with the columns node, rail, leaf and port")),
        oversubscription: Optional(
          Type.Number({
            minimum: 1,
            description: "What a leaf's rails carry, divided by what its uplinks do; 1 by default",
          }),
        ),
      },
      { default: {} },
    ),
    transport: oneOf(["ssh", "openssh", "local", "kubernetes"], {
      default: "ssh",
      description: "How commands reach the nodes",
    }),
    kubernetes: Optional(Kubernetes),
    ssh: section(
      {
        user: Optional(user),
        port: Optional(port),
        identityFile: Optional(text("A private key")),
        knownHosts: Optional(text("The known_hosts file")),
        hostKeys: oneOf(["strict", "accept-new"], {
          default: "strict",
          description: "accept-new records unknown keys; a changed key is always refused",
        }),
        jump: Optional(text("A bastion, as [USER@]HOST[:PORT]", { pattern: "^[^-\\s]\\S*$" })),
        config: text("An OpenSSH client configuration, or none", { default: "~/.ssh/config" }),
        handshakes: Type.Integer({ minimum: 1, default: 32, description: "Logins under way at once" }),
      },
      { default: {} },
    ),
    bmc: Optional(section(bmc, { description: "Redfish access, for firmware that the host cannot see" })),
    env: variables("Variables for every command and rank; PATH and LD_LIBRARY_PATH go in front of the node's own"),
    workFolder: text("A private folder on the nodes, absolute or below the home folder", {
      default: ".cache/gpu-ladder",
    }),
    launcher: section(
      {
        type: Optional(
          oneOf(["mpirun", "srun", "kubernetes"], {
            description: "By default mpirun, or with that transport kubernetes",
          }),
        ),
        host: Optional({
          ...address,
          description: "Where it runs: a host, or local. By default each job's first node",
        } as typeof address),
        forwardAgent: flag("Forward your SSH agent there for the length of a launch", false),
        interface: Optional(
          text("The network interface for MPI's and NCCL's start-up traffic; by default it is found"),
        ),
        partition: Optional(text("srun: the partition")),
        reservation: Optional(text("srun: the reservation")),
        mpi: text("srun: the value of --mpi", { default: "pmix" }),
        container: Optional(section({ image: text("pyxis: the image"), mounts: texts("pyxis: SOURCE:TARGET pairs") })),
        args: texts("More arguments for the launcher"),
      },
      { default: {} },
    ),
    nccl: section(
      {
        env: variables("Variables for every rank"),
        rdmaPlugins: texts("Network plugin names that you know to be RDMA"),
        collectives: List(oneOf([...COLLECTIVES]), { default: [], description: "Run on each unit after all_reduce" }),
        acrossUnits: flag("Also run the units of one platform together; false where they share no network", true),
      },
      { default: {} },
    ),
    links: optionalGate({}, "Adds the gate links: each rail's signal and optics, and on RoCE its settings"),
    fabric: optionalGate(Fabric, "Adds the gate fabric: the links between InfiniBand switches"),
    rdma: optionalGate(Rdma, "Adds the gate rdma: each rail's speed into GPU memory, with perftest"),
    dcgm: Optional(
      section(
        { level: Type.Integer({ minimum: 1, maximum: 4 }), deadline: duration("How long it may take", "2h") },
        { description: "Adds dcgmi diag after p2p" },
      ),
    ),
    soak: Optional(
      Type.Unsafe<string | SoakSettings>({
        ...Soak,
        type: ["string", "object"],
        pattern: DURATION,
        description: "Adds the gate soak: a burn-in of this length",
      }),
    ),
    siteChecks: List(SiteCheck, { default: [], description: "The site's own gates" }),
    xids: mapOf(
      oneOf(["fail", "warn", "ignore"]),
      "Severity by Xid number, or by S and the number for an SXid",
      "^S?[0-9]+$",
    ),
    deadlines: section(
      {
        connect: duration("One login", "20s"),
        reconnect: duration("Trying again to reach a host that was lost in the run", "2m"),
        query: duration("One command that applies no load", "2m"),
        benchmark: duration("One single-node benchmark", "10m"),
        launch: duration("One multi-node job", "10m"),
      },
      { default: {} },
    ),
    maxAge: duration("A result older than this when a run starts is stale", "14d"),
    regressionTolerance: Type.Number({
      minimum: 0,
      maximum: 100,
      default: 5,
      description: "The drop from a baseline, in percent, that is no regression yet",
    }),
    rollout: Optional(Rollout),
    racks: Optional(text("A CSV file with the columns node and rack, and position if it is known")),
    skip: List(
      section({
        gate: Optional(text("A gate's id")),
        check: Optional(text("A check's id")),
        nodes: Optional(hostlist),
        reason,
        approver: Optional(approver),
      }),
      { default: [], description: "Gates and checks left out, as exceptions" },
    ),
    waivers: List(Waiver, { default: [], description: "Failures that were accepted" }),
    exclude: List(section({ nodes: hostlist, reason, approver: Optional(approver) }), {
      default: [],
      description: "Nodes that are not contacted, and stay in the count",
    }),
  },
  { title: "gpu-ladder inventory" },
);
export type Inventory = Static<typeof Inventory>;
