// The gate rdma's real search and judge, over jobs whose rates are made up.
import { distinct, groupBy } from "../../../ladder/collections.ts";
import { rdma } from "../../../ladder/gates/rdma.ts";
import { nextRound } from "../../../ladder/jobs/search.ts";
import { Exceptions } from "../../../ladder/judge/exceptions.ts";
import { judgeSeries, replayLast } from "../../../ladder/judge/series.ts";
import { loadInventory } from "../../../ladder/run/load-inventory.ts";
import { layoutOf, noiseFrom } from "../spine.ts";

const RAILS = [0, 1, 2, 3];
const HEALTHY_GBPS = 388;

/**
 * Each fault is a share of the healthy rate: `ports` by "NODE RAIL", `leaves` and `uplinks` by `leaf-ZONE-RAIL`. `named` is
 * the last round of the test that gave the last finding, and `findings` are each "NODE PART".
 */
export function searchRails({ size, zoneSize, oversubscription = 1, seed = 1, ports = {}, leaves = {}, uplinks = {} }) {
  const { order, zones } = layoutOf(size, zoneSize);
  const inventory = {
    cluster: "c",
    profile: "hgx-h100",
    nodes: [`n[0-${size - 1}]`],
    rails: RAILS.map((rail) => `mlx5_${rail}`),
    rdma: true,
  };
  const { plan } = loadInventory("inventory.yaml", JSON.stringify(inventory));
  const terms = { plan, exceptions: new Exceptions(plan, new Date()) };
  const sets = [{ name: "c", subjects: order, members: order, spares: [] }];
  const stored = { series: { attempt: 1, seq: 0, at: "", sets, order, zones, recipes: {} }, launches: [] };
  const noise = noiseFrom(seed);
  const leafOf = (node, rail) => `leaf-${zones[node].slice(1)}-${rail}`;

  function measure({ workload, hosts }, leaving) {
    const crosses = zones[hosts[0]] !== zones[hosts[1]];
    return RAILS.flatMap((rail) => {
      const through = (node) =>
        Math.min(1, zoneSize / oversubscription / leaving.get(zones[node]).length) * (uplinks[leafOf(node, rail)] ?? 1);
      const share = Math.min(
        ...hosts.flatMap((node) => [
          ports[`${node} ${rail}`] ?? 1,
          leaves[leafOf(node, rail)] ?? 1,
          crosses ? through(node) : 1,
        ]),
      );
      const subject = { kind: "part", label: `rail ${rail + 1}`, rail };
      const own = hosts.map((node) => {
        const port = { kind: "part", label: `mlx5_${rail}`, rail };
        return {
          id: "job.part",
          value: leafOf(node, rail),
          like: leafOf(node, rail),
          node,
          part: port.label,
          subject: port,
        };
      });
      return [
        { id: workload.check, value: HEALTHY_GBPS * share * noise(), like: workload.id, part: subject.label, subject },
        ...(workload.id === "ports" ? own : []),
      ];
    });
  }

  const findingsNow = () =>
    distinct([...judgeSeries(rdma, [stored], terms).values()].flatMap((result) => result.findings)).map(
      ({ node, part }) => `${node} ${part}`,
    );
  const afterRound = [];
  let portRounds = 0;
  let rounds = 0;
  for (;;) {
    const jobs = nextRound(replayLast(rdma, [stored], terms).wanted, ({ hosts }) => hosts);
    if (!jobs.length) break;
    // The run to host memory tells why a rail is slow, once it is named.
    if (jobs[0].workload.id !== "host-memory") rounds++;
    const leaving = groupBy(
      jobs.flatMap(({ hosts: [a, b] }) => (zones[a] === zones[b] ? [] : [zones[a], zones[b]])),
      String,
    );
    for (const job of jobs)
      stored.launches.push({
        attempt: 1,
        seq: stored.launches.length + 1,
        test: job.workload.id,
        hosts: job.hosts,
        measurements: measure(job, leaving),
      });
    if (jobs[0].workload.id === "ports") portRounds = rounds;
    afterRound[rounds] = String(findingsNow());
  }
  const judged = judgeSeries(rdma, [stored], terms);
  const findings = findingsNow();
  const ofUplinks = [...judged.values()].some((one) => one.findings.some(({ check }) => check === "rdma.uplink-rate"));
  return {
    rounds,
    // Ports and leaves are settled by the pairs within leaves, and uplinks once the findings stay as they are.
    named: ofUplinks ? afterRound.findLastIndex((then) => then !== String(findings)) + 1 : portRounds,
    findings,
    unpassed: order.filter((node) => judged.get(node)?.status !== "pass"),
  };
}
