# Servers differ: declare the rails and their rate, and gpu.count if it is not 8.
# No healthy figure is published for GPU-to-GPU copies, or for all-reduce over all GPUs.
title: L40S, PCIe
traits:
  railPcieGBps: 25 # the GPU's Gen4 x16 link bounds what a rail can feed it
limits:
  gpu.count:
    value: 8
    source: "follows from the largest common server; set your own"
  gpu.model:
    value: NVIDIA L40S
    source: "nvidia-smi's output: https://github.com/NVIDIA/k8s-test-infra/blob/3b2b865d91b1/tests/e2e/go/assertions/nvidiasmi/testdata/hardware/qx-l40s.xml"
  gpu.memory:
    value: 45000
    source: "98% of 46,068 MiB with ECC on: https://github.com/NVIDIA/k8s-test-infra/blob/3b2b865d91b1/tests/e2e/go/assertions/nvidiasmi/testdata/hardware/qx-l40s.xml"
  gpu.pcie-gen:
    value: 4
    source: "nvidia-smi's output: https://github.com/NVIDIA/k8s-test-infra/blob/3b2b865d91b1/tests/e2e/go/assertions/nvidiasmi/testdata/hardware/qx-l40s.xml"
  rail.pcie-gen:
    value: 4
    source: "follows from the GPUs' own generation"
  topo.nic-path:
    value: [PIX, PXB, PHB, NODE]
    source: "follows from the sockets: an adapter serves the GPUs of its own"
  cuda.capability:
    value: "8.9"
    source: "nvidia-smi's output: https://github.com/utkuozdemir/nvidia_gpu_exporter/tree/e656cd8/internal/captures"
  cuda.sms:
    value: 142
    source: "deviceQuery's output: https://github.com/thamada/nvidia-smi/tree/HEAD/gls"
  copy.host-to-device:
    value: 22
    source: "follows from the Gen4 x16 host link: 90% of about 25 GB/s"
  copy.device-to-host:
    value: 22
    source: "follows from the Gen4 x16 host link: 90% of about 25 GB/s"
notApplicable: [gpu.mig, nvlink.count, nvlink.rate, topo.gpu-path]
