title: HGX A100, 8 x SXM4 40 or 80 GB
traits:
  nvswitches: 6
  fabricManager: true
  # Both as measured in https://github.com/microsoft/superbench-results/blob/HEAD/v0.4.0/Azure-NDmv4-A100/baseline.json
  ringLimitGBps: 235
  railPcieGBps: 26
limits:
  gpu.count:
    value: 8
    source: "the HGX 8-GPU baseboard: https://docs.nvidia.com/datacenter/tesla/fabric-manager-user-guide/"
  gpu.model:
    value: [NVIDIA A100-SXM4-40GB, NVIDIA A100-SXM4-80GB, NVIDIA A100-SXM-80GB]
    source: "nvidia-smi's output: https://github.com/NVIDIA/nccl/issues/583 and https://github.com/NVIDIA/nccl-tests/issues/100"
  gpu.memory:
    value: 40000
    source: "follows from the 40 GB model: 98% of 40,960 MiB. Pin gpu.model for 80 GB"
  gpu.pcie-gen:
    value: 4
    source: "the Gen4 x16 host interface: https://github.com/stas00/ml-engineering/blob/744d01e18b79/network/README.md"
  rail.count:
    value: 8
    source: "Azure's ND A100 v4: https://github.com/Azure/azurehpc-health-checks/tree/HEAD/conf"
  rail.rate:
    value: 200
    source: "Azure's ND A100 v4: https://github.com/Azure/azurehpc-health-checks/tree/HEAD/conf"
  rail.pcie-gen:
    value: 4
    source: "follows from the rate: 200 Gb/s needs Gen4 at x16"
  nvlink.count:
    value: 12
    source: "Oracle's health check: https://github.com/oracle-quickstart/oci-hpc/blob/HEAD/playbooks/roles/healthchecks/files/check_gpu_setup.py"
  nvlink.rate:
    value: 25
    source: "nvidia-smi's output: https://github.com/NVIDIA/nccl-tests/issues/228"
  topo.gpu-path:
    value: NV12
    source: "follows from 12 NVLinks through the NVSwitches"
  topo.nic-path:
    value: [PIX, PXB]
    source: "NCCL's default reach for GPUDirect RDMA: https://github.com/NVIDIA/nccl/blob/5067397c/src/graph/paths.cc"
  cuda.capability:
    value: "8.0"
    source: "deviceQuery's output: https://github.com/thamada/nvidia-smi/tree/HEAD/gls"
  cuda.sms:
    value: 108
    source: "deviceQuery's output: https://github.com/thamada/nvidia-smi/tree/HEAD/gls"
  copy.host-to-device:
    value: 23
    source: "90% of 25.9 GB/s: https://github.com/microsoft/superbench-results/blob/HEAD/v0.4.0/Azure-NDmv4-A100/baseline.json"
  copy.device-to-host:
    value: 23
    source: "90% of 25.9 GB/s: https://github.com/microsoft/superbench-results/blob/HEAD/v0.4.0/Azure-NDmv4-A100/baseline.json"
  p2p.one-way:
    value: 235
    source: "Azure's floor, and 87% of a published 271 GB/s: https://github.com/Azure/azurehpc-health-checks/tree/HEAD/conf"
  p2p.two-way:
    value: 380
    source: "90% of 424 GB/s: https://github.com/NVIDIA/nccl-tests/issues/100"
  nccl.node-busbw:
    value: 210
    source: "90% of 235 GB/s at 8 GiB: https://github.com/microsoft/superbench-results/blob/HEAD/v0.4.0/Azure-NDmv4-A100/baseline.json"
