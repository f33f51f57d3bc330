import type { Limit } from "../model/rule.ts";

/** The oldest driver that runs each major release of the toolkit. */
const FLOORS: Record<string, number> = { 11: 450, 12: 525, 13: 580 };

/** The driver branch that each toolkit shipped with. An older one works, without that toolkit's new features. */
const PAIRED: Record<string, number> = {
  "11.8": 520,
  "12.1": 530,
  "12.2": 535,
  "12.3": 545,
  "12.4": 550,
  "12.5": 555,
  "12.6": 560,
  "12.8": 570,
  "12.9": 575,
  "13.1": 590,
  "13.2": 595,
};

/** Judges a driver version against the toolkit version in `like`. A toolkit newer than these tables never fails. */
export const driverForToolkit: Limit = {
  text: "R450 for CUDA 11, R525 for 12, R580 for 13; a warning below the toolkit's paired driver",
  origin: "CUDA release notes",
  judge({ value, like = "" }) {
    const branch = Number.parseInt(String(value), 10);
    const [major = "", minor] = like.split(".");
    const floor = FLOORS[major] ?? 0;
    const paired = PAIRED[`${major}.${minor}`] ?? floor;
    if (branch < floor) return { met: false, text: `R${floor} or later, for CUDA ${like}` };
    return { met: branch >= paired || "warn", text: `R${paired} or later, as paired with CUDA ${like}` };
  },
};
