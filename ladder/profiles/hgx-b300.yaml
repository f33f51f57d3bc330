# No figure is published for the PCIe generation or for copies, so those checks are unjudged until a site pins them.
title: HGX B300, 8 x SXM6 288 GB
traits:
  fabricManager: true
  nvlsm: true
  fabricState: true
  ringLimitGBps: 760 # NVIDIA/nccl issue 2035
limits:
  gpu.count: { value: 8, source: "the HGX 8-GPU baseboard" }
  gpu.model: { value: NVIDIA B300 SXM6 AC, source: "NVIDIA/cosmos-framework pull request 114" }
  gpu.memory: { value: 269500, source: "98% of the 275,040 MiB in public nvidia-smi output" }
  driver.flavour: { value: open, source: "NVIDIA fabric manager guide: Blackwell needs the open kernel modules" }
  rail.count: { value: 8, source: "stas00/ml-engineering; declare the rails where they are split into 16 x 400" }
  rail.rate: { value: 800, source: "stas00/ml-engineering" }
  nvlink.count: { value: 18, source: "oracle-quickstart/oci-hpc health checks" }
  nvlink.rate: { value: 50, source: "the floor of oracle-quickstart/oci-hpc; healthy links print 53.125" }
  topo.gpu-path: { value: NV18, source: "18 NVLinks through the NVSwitches" }
  topo.nic-path: { value: [PIX, PXB], source: "NCCL's default reach for GPUDirect RDMA" }
  cuda.capability: { value: "10.3", source: "vllm-project/vllm issue 30630" }
  cuda.sms: { value: 148, source: "the smaller of two models (stas00/ml-engineering)" }
  nccl.node-busbw: { value: 720, source: "90% of the 800 GB/s that oracle-quickstart/oci-hpc expects" }
