extends: hgx-h100
title: HGX H200, 8 x SXM5 141 GB
traits:
  ringLimitGBps: 367 # stas00/ml-engineering
limits:
  gpu.model: { value: NVIDIA H200, source: "captures in utkuozdemir/nvidia_gpu_exporter" }
  gpu.memory: { value: 141000, source: "98% of 143,771 MiB (utkuozdemir/nvidia_gpu_exporter)" }
  copy.host-to-device: { value: 49, source: "90% of 55.4 GB/s (stas00/ml-engineering)" }
  copy.device-to-host: { value: 49, source: "90% of 55.1 GB/s (stas00/ml-engineering)" }
  nccl.node-busbw: { value: 430, source: "90% of 477 GB/s at 8 GiB (stas00/ml-engineering)" }
