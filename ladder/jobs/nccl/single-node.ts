import { type Target, toolPath } from "../../probes/target.ts";
import { exportLines, quote, quoteAll } from "../../remote/shell.ts";
import { rankSettings, USE_MPI } from "../launchers/open-mpi.ts";
import { type NcclTest, testArguments, testEnv } from "./tests.ts";

/** Shell text that runs a test as one process on all of a node's GPUs, with no launcher. */
export function singleNodeScript(node: Target, test: NcclTest): string {
  return [
    `mpi=${quote(node.facts.mpiPrefix ?? "")} LADDER_INTERFACE=lo`,
    USE_MPI,
    ...rankSettings(node.plan),
    // Otherwise Open MPI 4 starts a daemon for its one process.
    ...exportLines({ OMPI_MCA_ess_singleton_isolated: "1", ...testEnv(test, node.plan) }),
    `exec ${quoteAll([toolPath(node, test.binary), ...testArguments(test)])}`,
  ].join("\n");
}
