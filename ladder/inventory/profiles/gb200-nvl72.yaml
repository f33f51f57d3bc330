# A node is one compute tray. The fabric manager runs on the switch trays.
title: GB200 NVL72, 4 GPUs per tray
traits:
  fabricState: true
  multiNodeNvlink: true
  pciePeers: false
  railPcieGBps: 55 # Gen5 x16, as on HGX H100
limits:
  gpu.count:
    value: 4
    source: "one compute tray: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB200"
  gpu.model:
    value: [NVIDIA GB200, NVIDIA Graphics Device]
    source: "as printed in https://github.com/NVIDIA/k8s-test-infra/blob/3b2b865d91b1/tests/e2e/go/assertions/nvidiasmi/testdata/hardware/qx-gb200.xml and https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB200"
  gpu.memory:
    value: 185500
    source: "98% of 189,471 MiB: https://github.com/NVIDIA/k8s-test-infra/blob/3b2b865d91b1/tests/e2e/go/assertions/nvidiasmi/testdata/hardware/qx-gb200.xml"
  driver.flavour:
    value: open
    source: "Blackwell needs the open kernel modules: https://docs.nvidia.com/datacenter/tesla/fabric-manager-user-guide/"
  rail.count:
    value: 4
    source: "one adapter for each GPU: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB200"
  rail.rate:
    value: 400
    source: "as in Oracle's trays: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB200"
  rail.pcie-gen:
    value: 5
    source: "follows from the rate: 400 Gb/s needs Gen5 at x16"
  nvlink.count:
    value: 18
    source: "Oracle's health check: https://github.com/oracle-quickstart/oci-hpc/blob/HEAD/playbooks/roles/healthchecks/files/check_gpu_setup.py"
  nvlink.rate:
    value: 50
    source: "Oracle's floor: https://github.com/oracle-quickstart/oci-hpc/blob/HEAD/playbooks/roles/healthchecks/files/check_gpu_setup.py"
  topo.gpu-path:
    value: NV18
    source: "follows from 18 NVLinks through the NVSwitches"
  cuda.capability:
    value: "10.0"
    source: "a log that is taken to be from a GB200: https://github.com/microsoft/superbenchmark/blob/700d6501f110/tests/data/gpu_stream.log"
  cuda.sms:
    value: 152
    source: "a log that is taken to be from a GB200: https://github.com/microsoft/superbenchmark/blob/700d6501f110/tests/data/gpu_stream.log"
  copy.host-to-device:
    value: 180
    source: "90% of 200.7 GB/s, the mean of four GPUs: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB200"
  copy.device-to-host:
    value: 174
    source: "90% of 193.5 GB/s, the mean of four GPUs: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB200"
  p2p.one-way:
    value: 670
    source: "90% of 775 GB/s, less the 4% by which p2pBandwidthLatencyTest reads lower: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB200"
  p2p.two-way:
    value: 1330
    source: "90% of 1,542 GB/s, less the same 4%: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB200"
  nccl.node-busbw:
    value: 595
    source: "90% of 663 GB/s at 8 GiB: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB200"
  nccl.pair-nvlink-busbw:
    value: 800
    source: "90% of 891 GB/s at 8 GiB: https://github.com/oracle-quickstart/oci-gpu-quickstarts/tree/6a0abdc/nvidia/GB200"
  nccl.unit-nvlink-busbw:
    value: 750
    source: "90% of 834.6 GB/s on one rack: https://github.com/coreweave/nccl-tests/blob/HEAD/README.md"
# The GPUs reach the host over NVLink-C2C, and Grace runs with the IOMMU translating.
notApplicable: [gpu.pcie-gen, gpu.pcie-width, gpu.uplink-width, topo.nic-path, host.iommu]
