# A node is one compute tray. The fabric manager runs on the switch trays.
title: GB300 NVL72, 4 GPUs per tray
traits:
  fabricState: true
  multiNodeNvlink: true
  pciePeers: false
limits:
  gpu.count:
    value: 4
    source: "one compute tray: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB300"
  gpu.model:
    value: NVIDIA GB300
    source: "nvidia-smi's output: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB300"
  gpu.memory:
    value: 278500
    source: "98% of 284,208 MiB: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB300"
  driver.flavour:
    value: open
    source: "Blackwell needs the open kernel modules: https://docs.nvidia.com/datacenter/tesla/fabric-manager-user-guide/"
  rail.count:
    value: 4
    source: "one adapter for each GPU; declare the rails where they are split into 8 x 400: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB300"
  rail.rate:
    value: 800
    source: "3,200 Gb/s for each tray: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB300"
  rail.pcie-gen:
    value: 5
    source: "follows from Grace's Gen5 link to each ConnectX-8"
  nvlink.count:
    value: 18
    source: "Oracle's health check: https://github.com/oracle-quickstart/oci-hpc/blob/HEAD/playbooks/roles/healthchecks/files/check_gpu_setup.py"
  nvlink.rate:
    value: 50
    source: "Oracle's floor: https://github.com/oracle-quickstart/oci-hpc/blob/HEAD/playbooks/roles/healthchecks/files/check_gpu_setup.py"
  topo.gpu-path:
    value: NV18
    source: "follows from 18 NVLinks through the NVSwitches"
  cuda.capability:
    value: "10.3"
    source: "the B300's: https://github.com/vllm-project/vllm/issues/30630"
  cuda.sms:
    value: 148
    source: "the smaller of two B300 models: https://github.com/stas00/ml-engineering/blob/744d01e18b79/training/performance/README.md"
  copy.host-to-device:
    value: 190
    source: "90% of 211.5 GB/s, the mean of four GPUs: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB300"
  copy.device-to-host:
    value: 174
    source: "90% of 193.5 GB/s, the mean of four GPUs: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB300"
  p2p.one-way:
    value: 670
    source: "90% of 776 GB/s, less the 4% by which p2pBandwidthLatencyTest reads lower: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB300"
  p2p.two-way:
    value: 1330
    source: "90% of 1,543 GB/s, less the same 4%: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB300"
  nccl.node-busbw:
    value: 610
    source: "90% of 681 GB/s at 8 GiB: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB300"
  nccl.pair-nvlink-busbw:
    value: 750
    source: "90% of 838 GB/s at 8 GiB: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB300"
  nccl.unit-nvlink-busbw:
    value: 805
    source: "90% of 897 GB/s at 8 GiB on 16 trays: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB300"
# The GPUs reach the host over NVLink-C2C, and Grace runs with the IOMMU translating.
notApplicable: [gpu.pcie-gen, gpu.pcie-width, gpu.uplink-width, topo.nic-path, host.iommu]
