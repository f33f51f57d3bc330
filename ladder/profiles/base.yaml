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
    { value: Enabled, source: "nvidia-smi manual: without it, volatile error counts restart with every program" }
  gpu.compute-mode:
    { value: Default, source: "nvidia-smi manual: the factory setting, under which processes may share a GPU" }
  gpu.mig: { value: Disabled, source: "nvidia-smi manual: MIG divides the GPU, and hides row remapping" }
  gpu.ecc-mode: { value: Enabled, source: "the factory setting of data-centre GPUs" }
  gpu.power-limit: { value: 100, source: "each GPU's own default power limit" }
  gpu.temperature-margin: { value: 1, source: "each GPU's own maximum operating temperature" }
  gpu.pcie-width: { value: 16, source: "the GPU's PCIe interface" }
  gpu.uplink-width: { value: 16, source: "the GPU's PCIe interface" }
  rail.pcie-width: { value: 16, source: "the PCIe interface of ConnectX adapters of 200 Gb/s and more" }
  host.iommu:
    { value: ["off", passthrough], source: "NCCL troubleshooting guide: IOMMU translation slows or hangs peer traffic" }
notApplicable: [driver.flavour]
