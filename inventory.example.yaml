# yaml-language-server: $schema=./inventory.schema.json
# Only cluster, profile and nodes are required. docs/inventory.md describes every key.

cluster: su-01
customer: Example customer
supplier: Example supplier
ticket: DEL-1042
paper: A4

# What was ordered. Counts and limits come from here, never from what a node happens to show.
profile: hgx-h100
nodes:
  - gpu[001-063]
  - { name: gpu064, address: 192.0.2.64, port: 2222, rack: A16, position: U32 }
  - infer[01-04]
# Where the other nodes stand: a CSV with the columns node, rack and position.
# racks: racks.csv

# Nodes that differ from the rest. Versions are compared within a group.
groups:
  inference:
    nodes: infer[01-04]
    profile: l40s-4gpu
    rails: [mlx5_0]
    thresholds: { rail.rate: 200 }

profiles:
  l40s-4gpu:
    extends: l40s-pcie
    limits:
      gpu.count: { value: 4, source: the purchase order }

# nccl-unit runs on each of these as a whole, and then on those of one platform together.
units:
  su-01a: gpu[001-032]
  su-01b: gpu[033-064]
  inference: infer[01-04]

# The compute adapters, by PCI address or name. Other ports may be in any state.
rails:
  [
    "0000:19:00.0",
    "0000:2b:00.0",
    "0000:3b:00.0",
    "0000:5e:00.0",
    "0000:9b:00.0",
    "0000:ac:00.0",
    "0000:bb:00.0",
    "0000:dc:00.0",
  ]
linkLayer: InfiniBand
cabling:
  railOptimised: true
  # plan: ./cables.csv
# The gates of the network below NCCL (docs/network.md). Each is off without its key.
links: true
fabric: { uplinks: 32 }
rdma: true

# The agreed versions, compared as text. What is not pinned must agree across its group.
versions:
  bios: 2.10
  vbios: 96.00.A5.00.01
  driver: 580.95.05
  cuda: 12.8
  nccl: 2.27.5
  nic: { MT_0000000838: 28.43.2026 }
  redfish: { "CPLDMB_*": 1.0.7 }
  site: { torch: 2.8.0+cu128 }

# Limits that replace the profile's, by the check's id (docs/checks.md).
thresholds:
  copy.host-to-device: 50
  # The hosts, as ordered. What is left out must agree across its group.
  cpu.model: "*Platinum 8480C"
  memory.size: 2048
  nvme.count: 10

xids: { 63: fail }

ssh:
  user: ops
  identityFile: ~/.ssh/id_ed25519
  knownHosts: ./known_hosts
  # hostKeys: accept-new
  # jump: bastion.example.org
# Or, with no SSH: pods read the nodes and run the load. Leave out `launcher` then.
# transport: kubernetes
# kubernetes: { context: prod, hostImage: busybox, loadImage: "registry.example.com/nccl-tests:12.8" }
# For CPLD, retimer and PSU firmware. The password is read from this variable, and stored nowhere.
bmc:
  address: "{node}-bmc"
  user: readonly
  passwordEnv: BMC_PASSWORD
  ca: ./bmc-ca.pem

tools:
  all_reduce_perf: /opt/nccl-tests/build/all_reduce_perf
  # folder: ./tools
# The reports show none of these values. One that is taken from this machine's environment is not even stored.
env:
  LD_LIBRARY_PATH: /opt/nccl/lib
  # REGISTRY_TOKEN: { fromEnv: MY_REGISTRY_TOKEN }

launcher:
  type: mpirun
  # interface: bond0
  # type: srun
  # partition: gpu
  # reservation: handover

nccl:
  env: { NCCL_IB_TIMEOUT: 20 }
  collectives: [all_gather]

# Optional rungs.
dcgm: { level: 2 }
# A burn-in of this length (docs/soak.md).
soak: 24h
siteChecks:
  # PyTorch brings its own CUDA and NCCL, which may differ from the host's.
  - id: pytorch
    after: device-query
    command: >-
      python3 -c 'import torch; assert torch.ones(8, device="cuda").sum().item() == 8;
      print("torch", torch.__version__, "cuda", torch.version.cuda, "nccl", ".".join(map(str, torch.cuda.nccl.version())))'
    versions: { torch: 'torch (\S+)', torch-cuda: 'cuda (\S+)', torch-nccl: 'nccl (\S+)' }
  - id: gpu-container
    after: pytorch
    load: false
    showCommand: true
    # A new adapter or cable then leaves its result standing.
    dependsOn: [gpu, host, software]
    command: docker run --rm --pull=never --gpus all nvcr.io/nvidia/cuda:12.8.1-base-ubuntu24.04 nvidia-smi -L

# Exceptions. With any of them, the verdict is at best pass-with-exceptions.
skip:
  - { check: rail.leaf, nodes: "infer[01-04]", reason: These leaves refuse management queries }
waivers:
  - node: gpu017
    check: copy.device-to-host
    part: "0000:ab:00.0"
    worst: 40
    reason: Riser on order, INC-4411
    approver: Customer's platform lead
    expires: 2099-01-31
exclude:
  - { nodes: gpu042, reason: Damaged in transit }

# For `ladder rollout`. A run does not read it.
rollout:
  versions: { driver: 580.105.08 }
  upgrade: sudo -n /opt/site/install-driver 580.105.08
  rollback: sudo -n /opt/site/install-driver 580.95.05
  scheduler: slurm
  batches: [1, 4, 8]
  budget: 2
