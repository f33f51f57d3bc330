import type { Plan } from "../inventory/plan.ts";
import type { NodeAccess } from "../probes/run-on.ts";
import { Cluster } from "../remote/cluster.ts";
import { withContext } from "../remote/kubernetes/kubectl.ts";

/** Works with the nodes outside a run. Nothing is stored. */
export async function withAccess<T>(
  given: Plan,
  stop: AbortSignal,
  work: (access: NodeAccess) => Promise<T>,
): Promise<T> {
  const plan = await withContext(given);
  const cluster = new Cluster(plan);
  return work({ plan, cluster, stop, closing: new AbortController().signal, abort() {} }).finally(() =>
    cluster.close(),
  );
}
