# Servers differ: declare the rails and their rate, and gpu.count if it is not 8.
# No healthy figure is published for GPU-to-GPU copies or for all-reduce within one node.
title: L40S, PCIe
traits:
  ringLimitGBps: 25 # Gen4 x16
  railPcieGBps: 25 # the GPU's Gen4 x16 link bounds what a rail can feed it
limits:
  gpu.count: { value: 8, source: "the largest common server" }
  gpu.model: { value: NVIDIA L40S, source: "captures in utkuozdemir/nvidia_gpu_exporter" }
  gpu.memory: { value: 45000, source: "98% of 46,068 MiB with ECC on (utkuozdemir/nvidia_gpu_exporter)" }
  gpu.pcie-gen: { value: 4, source: "captures in utkuozdemir/nvidia_gpu_exporter" }
  rail.pcie-gen: { value: 4, source: "the GPUs' own generation" }
  topo.nic-path: { value: [PIX, PXB, PHB, NODE], source: "an adapter serves the GPUs of its own socket" }
  cuda.capability: { value: "8.9", source: "captures in utkuozdemir/nvidia_gpu_exporter" }
  cuda.sms: { value: 142, source: "deviceQuery output in thamada/nvidia-smi" }
  copy.host-to-device: { value: 22, source: "follows from the Gen4 x16 host link: 90% of about 25 GB/s" }
  copy.device-to-host: { value: 22, source: "follows from the Gen4 x16 host link: 90% of about 25 GB/s" }
notApplicable: [gpu.mig, nvlink.count, nvlink.rate, topo.gpu-path]
