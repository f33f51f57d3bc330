title: HGX A100, 8 x SXM4 40 or 80 GB
traits:
  nvswitches: 6
  fabricManager: true
  ringLimitGBps: 235 # microsoft/superbench-results, Azure NDv4 baselines
  railPcieGBps: 26 # Gen4 x16 as measured by host copies in the same baselines
limits:
  gpu.count: { value: 8, source: "the HGX A100 8-GPU baseboard" }
  gpu.model:
    value: [NVIDIA A100-SXM4-40GB, NVIDIA A100-SXM4-80GB, NVIDIA A100-SXM-80GB]
    source: "nvidia-smi output in NVIDIA/nccl issue 583 and NVIDIA/nccl-tests issue 100"
  gpu.memory: { value: 40000, source: "98% of the 40,960 MiB that the 40 GB model reports; pin gpu.model for 80 GB" }
  gpu.pcie-gen: { value: 4, source: "Gen4 x16 host interface (stas00/ml-engineering)" }
  rail.count: { value: 8, source: "Azure/azurehpc-health-checks, ND A100 v4" }
  rail.rate: { value: 200, source: "Azure/azurehpc-health-checks, ND A100 v4" }
  rail.pcie-gen: { value: 4, source: "200 Gb/s needs Gen4 at x16" }
  nvlink.count: { value: 12, source: "oracle-quickstart/oci-hpc health checks" }
  nvlink.rate: { value: 25, source: "nvidia-smi output in NVIDIA/nccl-tests issue 228" }
  topo.gpu-path: { value: NV12, source: "12 NVLinks through the NVSwitches" }
  topo.nic-path: { value: [PIX, PXB], source: "NCCL's default reach for GPUDirect RDMA" }
  cuda.capability: { value: "8.0", source: "deviceQuery output in thamada/nvidia-smi" }
  cuda.sms: { value: 108, source: "deviceQuery output in thamada/nvidia-smi" }
  copy.host-to-device: { value: 23, source: "90% of 25.9 GB/s (microsoft/superbench-results)" }
  copy.device-to-host: { value: 23, source: "90% of 25.9 GB/s (microsoft/superbench-results)" }
  p2p.one-way: { value: 235, source: "the floor of Azure/azurehpc-health-checks; 87% of a published 271 GB/s" }
  p2p.two-way: { value: 380, source: "90% of 424 GB/s (NVIDIA/nccl-tests issue 100)" }
  nccl.node-busbw: { value: 210, source: "90% of 235 GB/s at 8 GiB (microsoft/superbench-results)" }
