title: HGX H100, 8 x SXM5 80 GB
traits:
  nvswitches: 4
  fabricManager: true
  fabricState: true
  ringLimitGBps: 365 # NVIDIA/nccl issue 1455
  railPcieGBps: 55 # Gen5 x16 as measured by host copies (stas00/ml-engineering)
limits:
  gpu.count: { value: 8, source: "the HGX 8-GPU baseboard" }
  gpu.model: { value: NVIDIA H100 80GB HBM3, source: "captures in utkuozdemir/nvidia_gpu_exporter" }
  gpu.memory: { value: 80000, source: "98% of 81,559 MiB (utkuozdemir/nvidia_gpu_exporter)" }
  gpu.pcie-gen: { value: 5, source: "captures in utkuozdemir/nvidia_gpu_exporter" }
  rail.count: { value: 8, source: "Azure/azurehpc-health-checks and leptonai/gpud" }
  rail.rate: { value: 400, source: "Azure/azurehpc-health-checks and leptonai/gpud" }
  rail.pcie-gen: { value: 5, source: "400 Gb/s needs Gen5 at x16" }
  nvlink.count: { value: 18, source: "oracle-quickstart/oci-hpc health checks" }
  nvlink.rate: { value: 25, source: "the floor of oracle-quickstart/oci-hpc; healthy links print 26.562" }
  topo.gpu-path: { value: NV18, source: "18 NVLinks through the NVSwitches" }
  topo.nic-path: { value: [PIX, PXB], source: "NCCL's default reach for GPUDirect RDMA" }
  cuda.capability: { value: "9.0", source: "captures in utkuozdemir/nvidia_gpu_exporter" }
  cuda.sms: { value: 132, source: "deviceQuery output in thamada/nvidia-smi" }
  copy.host-to-device: { value: 48, source: "88% of 54.8 GB/s (aigatech/vpbenchmarking); also Azure's floor" }
  copy.device-to-host: { value: 42, source: "90% of 46.8 GB/s (aigatech/vpbenchmarking)" }
  p2p.one-way: { value: 335, source: "90% of 371 GB/s (NVIDIA/nccl issue 1264); also Azure's floor" }
  p2p.two-way: { value: 700, source: "90% of 783 GB/s (NVIDIA/nccl issue 1264)" }
  nccl.node-busbw: { value: 430, source: "90% of 476 GB/s with NVLS (NVIDIA/nccl-tests issue 290)" }
