title: HGX H100, 8 x SXM5 80 GB
traits:
  nvswitches: 4
  fabricManager: true
  fabricState: true
  ringLimitGBps: 365 # https://github.com/NVIDIA/nccl/issues/1455
  railPcieGBps: 55 # Gen5 x16, as measured by host copies: https://github.com/stas00/ml-engineering/blob/744d01e18b79/network/README.md
limits:
  gpu.count:
    value: 8
    source: "the HGX 8-GPU baseboard: https://docs.nvidia.com/datacenter/tesla/fabric-manager-user-guide/"
  gpu.model:
    value: NVIDIA H100 80GB HBM3
    source: "nvidia-smi's output: https://github.com/NVIDIA/k8s-test-infra/blob/3b2b865d91b1/tests/e2e/go/assertions/nvidiasmi/testdata/hardware/qx-h100.xml"
  gpu.memory:
    value: 80000
    source: "98% of 81,559 MiB: https://github.com/NVIDIA/k8s-test-infra/blob/3b2b865d91b1/tests/e2e/go/assertions/nvidiasmi/testdata/hardware/qx-h100.xml"
  gpu.pcie-gen:
    value: 5
    source: "nvidia-smi's output: https://github.com/NVIDIA/k8s-test-infra/blob/3b2b865d91b1/tests/e2e/go/assertions/nvidiasmi/testdata/hardware/qx-h100.xml"
  rail.count:
    value: 8
    source: "Azure's ND H100 v5: https://github.com/Azure/azurehpc-health-checks/tree/HEAD/conf"
  rail.rate:
    value: 400
    source: "Azure's ND H100 v5: https://github.com/Azure/azurehpc-health-checks/tree/HEAD/conf"
  rail.pcie-gen:
    value: 5
    source: "follows from the rate: 400 Gb/s needs Gen5 at x16"
  nvlink.count:
    value: 18
    source: "Oracle's health check: https://github.com/oracle-quickstart/oci-hpc/blob/HEAD/playbooks/roles/healthchecks/files/check_gpu_setup.py"
  nvlink.rate:
    value: 25
    source: "Oracle's floor, where healthy links print 26.562: https://github.com/oracle-quickstart/oci-hpc/blob/HEAD/playbooks/roles/healthchecks/files/check_gpu_setup.py"
  topo.gpu-path:
    value: NV18
    source: "follows from 18 NVLinks through the NVSwitches"
  topo.nic-path:
    value: [PIX, PXB]
    source: "NCCL's default reach for GPUDirect RDMA: https://github.com/NVIDIA/nccl/blob/5067397c/src/graph/paths.cc"
  cuda.capability:
    value: "9.0"
    source: "nvidia-smi's output: https://github.com/utkuozdemir/nvidia_gpu_exporter/tree/e656cd8/internal/captures"
  cuda.sms:
    value: 132
    source: "deviceQuery's output: https://github.com/thamada/nvidia-smi/tree/HEAD/gls"
  copy.host-to-device:
    value: 48
    source: "88% of 54.8 GB/s, and Azure's floor: https://github.com/aigatech/vpbenchmarking"
  copy.device-to-host:
    value: 42
    source: "90% of 46.8 GB/s: https://github.com/aigatech/vpbenchmarking"
  p2p.one-way:
    value: 335
    source: "90% of 371 GB/s, and Azure's floor: https://github.com/NVIDIA/nccl/issues/1264"
  p2p.two-way:
    value: 700
    source: "90% of 783 GB/s: https://github.com/NVIDIA/nccl/issues/1264"
  nccl.node-busbw:
    value: 430
    source: "90% of 476 GB/s with NVLS: https://github.com/NVIDIA/nccl-tests/issues/290"
