# No healthy figure is published for GPU-to-GPU copies, so those checks are unjudged until a site pins them.
title: HGX B200, 8 x SXM6 180 GB
traits:
  fabricManager: true
  nvlsm: true
  fabricState: true
  ringLimitGBps: 682 # stas00/ml-engineering
  railPcieGBps: 55 # Gen5 x16, as on HGX H100
limits:
  gpu.count: { value: 8, source: "the HGX 8-GPU baseboard" }
  gpu.model: { value: NVIDIA B200, source: "NVIDIA/nccl-tests issue 389" }
  gpu.memory: { value: 179500, source: "98% of the 183,359 MiB in public nvidia-smi output" }
  gpu.pcie-gen: { value: 5, source: "public nvidia-smi output of an 8-GPU node" }
  driver.flavour: { value: open, source: "NVIDIA fabric manager guide: Blackwell needs the open kernel modules" }
  rail.count: { value: 8, source: "leptonai/gpud" }
  rail.rate: { value: 400, source: "leptonai/gpud" }
  rail.pcie-gen: { value: 5, source: "400 Gb/s needs Gen5 at x16" }
  nvlink.count: { value: 18, source: "oracle-quickstart/oci-hpc health checks" }
  nvlink.rate: { value: 50, source: "the floor of oracle-quickstart/oci-hpc; healthy links print 53.125" }
  topo.gpu-path: { value: NV18, source: "18 NVLinks through the NVSwitches" }
  topo.nic-path: { value: [PIX, PXB], source: "NCCL's default reach for GPUDirect RDMA" }
  cuda.capability: { value: "10.0", source: "NVIDIA's guide, as quoted in NVIDIA/cudnn-frontend pull request 1164" }
  cuda.sms: { value: 148, source: "stas00/ml-engineering" }
  copy.host-to-device: { value: 48, source: "follows from the Gen5 x16 host link: the HGX H100 floor" }
  copy.device-to-host: { value: 42, source: "follows from the Gen5 x16 host link: the HGX H100 floor" }
  nccl.node-busbw: { value: 750, source: "90% of 838 GB/s at 8 GiB (stas00/ml-engineering)" }
