extends: hgx-h100
title: HGX H200, 8 x SXM5 141 GB
traits:
  ringLimitGBps: 367 # https://github.com/stas00/ml-engineering/blob/744d01e18b79/network/README.md
limits:
  gpu.model:
    value: NVIDIA H200
    source: "nvidia-smi's output: https://github.com/utkuozdemir/nvidia_gpu_exporter/tree/e656cd8/internal/captures"
  gpu.memory:
    value: 141000
    source: "98% of 143,771 MiB: https://github.com/utkuozdemir/nvidia_gpu_exporter/tree/e656cd8/internal/captures"
  copy.host-to-device:
    value: 49
    source: "90% of 55.4 GB/s: https://github.com/stas00/ml-engineering/blob/744d01e18b79/network/README.md"
  copy.device-to-host:
    value: 49
    source: "90% of 55.1 GB/s: https://github.com/stas00/ml-engineering/blob/744d01e18b79/network/README.md"
  nccl.node-busbw:
    value: 430
    source: "90% of 477 GB/s at 8 GiB: https://github.com/stas00/ml-engineering/blob/744d01e18b79/network/README.md"
