title: HGX B300, 8 x SXM6 288 GB
traits:
  fabricManager: true
  nvlsm: true
  fabricState: true
  ringLimitGBps: 760 # https://github.com/NVIDIA/nccl/issues/2035
limits:
  gpu.count:
    value: 8
    source: "the HGX 8-GPU baseboard: https://docs.nvidia.com/datacenter/tesla/fabric-manager-user-guide/"
  gpu.model:
    value: [NVIDIA B300 SXM6 AC, NVIDIA B300 SXM6 PC]
    source: "nvidia-smi's output for the first: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/B300"
  gpu.memory:
    value: 269500
    source: "98% of 275,040 MiB: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/B300"
  gpu.pcie-gen:
    value: 5
    source: "follows from host copies of 55.6 GB/s, which need Gen5 at x16"
  driver.flavour:
    value: open
    source: "Blackwell needs the open kernel modules: https://docs.nvidia.com/datacenter/tesla/fabric-manager-user-guide/"
  rail.count:
    value: 8
    source: "declare the rails where they are split into 16 x 400: https://github.com/stas00/ml-engineering/blob/744d01e18b79/network/README.md"
  rail.rate:
    value: 800
    source: "one ConnectX-8 for each GPU: https://github.com/stas00/ml-engineering/blob/744d01e18b79/network/README.md"
  rail.pcie-gen:
    value: 5
    source: "follows from the Gen5 link between the host and each ConnectX-8"
  nvlink.count:
    value: 18
    source: "Oracle's health check: https://github.com/oracle-quickstart/oci-hpc/blob/HEAD/playbooks/roles/healthchecks/files/check_gpu_setup.py"
  nvlink.rate:
    value: 50
    source: "Oracle's floor, where healthy links print 53.125: https://github.com/oracle-quickstart/oci-hpc/blob/HEAD/playbooks/roles/healthchecks/files/check_gpu_setup.py"
  topo.gpu-path:
    value: NV18
    source: "follows from 18 NVLinks through the NVSwitches"
  topo.nic-path:
    value: [PIX, PXB]
    source: "NCCL's default reach for GPUDirect RDMA: https://github.com/NVIDIA/nccl/blob/5067397c/src/graph/paths.cc"
  cuda.capability:
    value: "10.3"
    source: "as reported: https://github.com/vllm-project/vllm/issues/30630"
  cuda.sms:
    value: 148
    source: "the smaller of two models: https://github.com/stas00/ml-engineering/blob/744d01e18b79/training/performance/README.md"
  copy.host-to-device:
    value: 49
    source: "follows from the Gen5 x16 host link: the HGX H200 floor, and 88% of a B300's 55.6 GB/s"
  copy.device-to-host:
    value: 49
    source: "follows from the Gen5 x16 host link: the HGX H200 floor, and 86% of a B300's 57 GB/s"
  p2p.one-way:
    value: 670
    source: "90% of 776 GB/s over the same 18 links on GB300, less the 4% by which p2pBandwidthLatencyTest reads lower: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB300"
  p2p.two-way:
    value: 1330
    source: "90% of 1,543 GB/s over the same 18 links on GB300, less the same 4%: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB300"
  nccl.node-busbw:
    value: 750
    source: "90% of 835 GB/s at 8 GiB: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/B300"
