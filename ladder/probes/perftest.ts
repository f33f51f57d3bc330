import { distinct } from "../collections.ts";
import { hasRails, type Probe } from "./probe.ts";
import { located } from "./tools.ts";

/** GPU memory is a build option, which only the usage text shows. */
export const perftest: Probe<string[]> = {
  name: "perftest",
  area: "software",
  place: "image",
  applies: (node) => !!node.plan.rdma && hasRails(node),
  script: ({ spec }) => located("ib_write_bw", spec, "--help"),
  exits: "any",
  parse: (text) => distinct(text.match(/--(?:use_cuda_bus_id|use_cuda_dmabuf|use_data_direct|report_gbits)\b/g) ?? []),
  facts: (perftestOptions) => ({ perftestOptions }),
  measurements: {},
};
