# A node is one compute tray, and a unit one rack. The fabric manager runs on the switch trays.
# No healthy figure is published for host copies, two-way copies or all-reduce within one tray.
title: GB200 NVL72, 4 GPUs per tray
traits:
  fabricState: true
  multiNodeNvlink: true
  pciePeers: false
  railPcieGBps: 55 # Gen5 x16, as on HGX H100
limits:
  gpu.count: { value: 4, source: "oracle-quickstart/oci-hpc health checks" }
  gpu.model: { value: [NVIDIA GB200, NVIDIA Graphics Device], source: "coreweave/nccl-tests" }
  gpu.memory: { value: 185500, source: "98% of 189,471 MiB (NVIDIA/ISV-NCP-Validation-Suite)" }
  driver.flavour: { value: open, source: "NVIDIA fabric manager guide: Blackwell needs the open kernel modules" }
  rail.count: { value: 4, source: "one adapter per GPU (Azure/ai-infrastructure-on-azure)" }
  rail.rate: { value: 400, source: "oracle-quickstart/oci-hpc health checks" }
  rail.pcie-gen: { value: 5, source: "400 Gb/s needs Gen5 at x16" }
  nvlink.count: { value: 18, source: "oracle-quickstart/oci-hpc health checks" }
  nvlink.rate: { value: 50, source: "the floor of oracle-quickstart/oci-hpc" }
  topo.gpu-path: { value: NV18, source: "18 NVLinks through the NVSwitches" }
  cuda.capability: { value: "10.0", source: "a log in microsoft/superbenchmark, taken to be from a GB200" }
  cuda.sms: { value: 152, source: "a log in microsoft/superbenchmark, taken to be from a GB200" }
  p2p.one-way: { value: 670, source: "90% of the 744 GB/s in public p2pBandwidthLatencyTest output" }
  nccl.pair-nvlink-busbw: { value: 300, source: "the two-node floor of oracle-quickstart/oci-hpc" }
  nccl.unit-nvlink-busbw: { value: 750, source: "90% of 834.6 GB/s on one rack (coreweave/nccl-tests)" }
# The GPUs reach the host and the adapters over NVLink-C2C, and Grace runs with the IOMMU translating.
notApplicable: [gpu.pcie-gen, gpu.pcie-width, gpu.uplink-width, topo.nic-path, host.iommu]
