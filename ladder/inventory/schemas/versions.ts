// The key `versions`.

import { type Static, Type } from "@sinclair/typebox";
import { mapOf, Optional, section, text } from "./keys.ts";

const pin = Optional(text("The agreed version, compared as text"));
export const pins = (description: string) => {
  const { default: _, ...withoutDefault } = mapOf(Type.String(), description);
  return Type.Unsafe<Record<string, string>>(withoutDefault);
};
export const Versions = section(
  {
    bios: pin,
    bmc: pin,
    vbios: pin,
    inforom: pin,
    gsp: pin,
    nvswitch: pin,
    os: pin,
    kernel: pin,
    driver: pin,
    ofed: pin,
    cuda: pin,
    cudnn: pin,
    nccl: pin,
    containerToolkit: pin,
    imageCuda: pin,
    imageNccl: pin,
    nic: mapOf(Type.String(), "Adapter firmware by PSID"),
    modules: Optional(pins("Firmware of optics and active cables by part number; * matches any text")),
    nvme: Optional(pins("Drive firmware by model; * matches any text")),
    redfish: mapOf(Type.String(), "Firmware by Redfish id; * matches any text"),
    site: mapOf(Type.String(), "Versions that site checks capture, by name"),
  },
  { default: {}, description: "The agreed versions. What is not pinned must agree across its group" },
);
export type Versions = Static<typeof Versions>;
