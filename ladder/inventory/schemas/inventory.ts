import { type Static, Type } from "@sinclair/typebox";
import { COLLECTIVES } from "../collectives.ts";
import { DURATION } from "../duration.ts";
import { Fabric, optionalGate, Rdma, SiteCheck, Soak, type SoakSettings } from "./gates.ts";
import {
  address,
  duration,
  flag,
  hostlist,
  List,
  mapOf,
  Optional,
  oneOf,
  port,
  reason,
  section,
  text,
  texts,
  user,
  variables,
} from "./keys.ts";
import { Kubernetes } from "./kubernetes.ts";
import { type LimitValue, limitTable, Profile } from "./profile.ts";
import { Rollout } from "./rollout.ts";
import { Versions } from "./versions.ts";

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
