# What every profile starts from: a node without NVSwitches, set up for multi-node training.
traits:
  nvswitches: 0
  fabricManager: false
  nvlsm: false
  fabricState: false
  multiNodeNvlink: false
  pciePeers: true
  messageGiB: 8 # nccl-tests takes about a third of GPU memory, so this is the largest size that fits 40 GB
limits:
  gpu.persistence:
    value: Enabled
    source: "without it, volatile error counts restart with every program: https://docs.nvidia.com/deploy/nvidia-smi/"
  gpu.compute-mode:
    value: Default
    source: "the factory setting, under which processes may share a GPU: https://docs.nvidia.com/deploy/nvidia-smi/"
  gpu.mig:
    value: Disabled
    source: "MIG divides the GPU, and hides row remapping: https://docs.nvidia.com/deploy/nvidia-smi/"
  gpu.ecc-mode:
    value: Enabled
    source: "as data-centre GPUs are delivered: https://github.com/NVIDIA/k8s-test-infra/blob/3b2b865d91b1/tests/e2e/go/assertions/nvidiasmi/testdata/hardware/qx-h100.xml"
  gpu.power-limit:
    value: 100
    source: "follows from each GPU's own default power limit"
  gpu.temperature-margin:
    value: 1
    source: "follows from each GPU's own maximum operating temperature"
  gpu.pcie-width:
    value: 16
    source: "follows from the GPU's x16 interface"
  gpu.uplink-width:
    value: 16
    source: "follows from the GPU's x16 interface"
  rail.pcie-width:
    value: 16
    source: "follows from the x16 interface of ConnectX adapters of 200 Gb/s and more"
  host.iommu:
    value: ["off", passthrough]
    source: "IOMMU translation slows or hangs peer traffic: https://github.com/NVIDIA/nccl/tree/5067397c/docs/userguide/source/troubleshooting"
notApplicable: [driver.flavour]
