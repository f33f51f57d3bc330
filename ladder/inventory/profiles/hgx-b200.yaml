title: HGX B200, 8 x SXM6 180 GB
traits:
  fabricManager: true
  nvlsm: true
  fabricState: true
  ringLimitGBps: 682 # https://github.com/stas00/ml-engineering/blob/744d01e18b79/network/README.md
  railPcieGBps: 55 # Gen5 x16, as on HGX H100
limits:
  gpu.count:
    value: 8
    source: "the HGX 8-GPU baseboard: https://docs.nvidia.com/datacenter/tesla/fabric-manager-user-guide/"
  gpu.model:
    value: NVIDIA B200
    source: "nvidia-smi's output: https://github.com/NVIDIA/k8s-test-infra/blob/3b2b865d91b1/tests/e2e/go/assertions/nvidiasmi/testdata/hardware/qx-b200.xml"
  gpu.memory:
    value: 179500
    source: "98% of 183,359 MiB: https://github.com/NVIDIA/k8s-test-infra/blob/3b2b865d91b1/tests/e2e/go/assertions/nvidiasmi/testdata/hardware/qx-b200.xml"
  gpu.pcie-gen:
    value: 5
    source: "nvidia-smi's output: https://github.com/NVIDIA/k8s-test-infra/blob/3b2b865d91b1/tests/e2e/go/assertions/nvidiasmi/testdata/hardware/qx-b200.xml"
  driver.flavour:
    value: open
    source: "Blackwell needs the open kernel modules: https://docs.nvidia.com/datacenter/tesla/fabric-manager-user-guide/"
  rail.count:
    value: 8
    source: "gpud's default: https://github.com/leptonai/gpud/blob/4a8de33a/components/accelerator/nvidia/infiniband/threshold_default.go"
  rail.rate:
    value: 400
    source: "gpud's default: https://github.com/leptonai/gpud/blob/4a8de33a/components/accelerator/nvidia/infiniband/threshold_default.go"
  rail.pcie-gen:
    value: 5
    source: "follows from the rate: 400 Gb/s needs Gen5 at x16"
  nvlink.count:
    value: 18
    source: "Oracle's health check: https://github.com/oracle-quickstart/oci-hpc/blob/HEAD/playbooks/roles/healthchecks/files/check_gpu_setup.py"
  nvlink.rate:
    value: 50
    source: "Oracle's floor, where healthy links print 53.125: https://github.com/oracle-quickstart/oci-hpc/blob/HEAD/playbooks/roles/healthchecks/files/check_gpu_setup.py"
  topo.gpu-path:
    value: NV18
    source: "follows from 18 NVLinks through the NVSwitches"
  topo.nic-path:
    value: [PIX, PXB]
    source: "NCCL's default reach for GPUDirect RDMA: https://github.com/NVIDIA/nccl/blob/5067397c/src/graph/paths.cc"
  cuda.capability:
    value: "10.0"
    source: "NVIDIA's guide, as quoted in https://github.com/NVIDIA/cudnn-frontend/pull/1164"
  cuda.sms:
    value: 148
    source: "as measured: https://github.com/stas00/ml-engineering/blob/744d01e18b79/training/performance/README.md"
  copy.host-to-device:
    value: 48
    source: "follows from the Gen5 x16 host link: the HGX H100 floor"
  copy.device-to-host:
    value: 42
    source: "follows from the Gen5 x16 host link: the HGX H100 floor"
  p2p.one-way:
    value: 670
    source: "90% of 775 GB/s over the same 18 links on GB200, less the 4% by which p2pBandwidthLatencyTest reads lower: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB200"
  p2p.two-way:
    value: 1330
    source: "90% of 1,542 GB/s over the same 18 links on GB200, less the same 4%: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB200"
  nccl.node-busbw:
    value: 750
    source: "90% of 838 GB/s at 8 GiB: https://github.com/stas00/ml-engineering/blob/744d01e18b79/network/README.md"
