import { BlockList } from "node:net";
import { groupBy } from "../../collections.ts";
import type { Address } from "../../probes/facts.ts";
import type { Target } from "../../probes/target.ts";

const PRIVATE = new BlockList();
for (const [network, bits] of Object.entries({ "10.0.0.0": 8, "100.64.0.0": 10, "172.16.0.0": 12, "192.168.0.0": 16 }))
  PRIVATE.addSubnet(network, bits);

function ipOf({ cidr }: Address): string {
  return cidr.split("/")[0] ?? "";
}

function subnetOf(address: Address): string {
  const bits = Number(address.cidr.split("/")[1]);
  const number = ipOf(address)
    .split(".")
    .reduce((sum, byte) => sum * 256 + Number(byte), 0);
  return `${Math.floor(number / 2 ** (32 - bits))}/${bits}`;
}

/**
 * The interface for each host's start-up traffic, by node. Left to themselves, MPI and NCCL also try addresses that every
 * node has, such as a BMC's, and hang. A private network goes first, since public ones are often closed between nodes.
 */
export function startUpInterfaces(hosts: Pick<Target, "name" | "facts" | "plan">[]): Map<string, string> {
  const all = hosts.flatMap(({ facts }) => facts.addresses ?? []);
  const [byIp, bySubnet] = [groupBy(all, ipOf), groupBy(all, subnetOf)];
  const merit = (address: Address): number => {
    const shared = (bySubnet.get(subnetOf(address))?.length ?? 0) >= hosts.length;
    const leadsOut = address.role === "login" ? 3 : address.role ? 2 : shared ? 1 : 0;
    if (!leadsOut || byIp.get(ipOf(address))?.length !== 1) return 0;
    return leadsOut + (PRIVATE.check(ipOf(address)) ? 3 : 0);
  };
  return new Map(
    hosts.flatMap(({ name, facts, plan }) => {
      const usable = (facts.addresses ?? []).filter(merit);
      const [best] = usable.sort((a, b) => merit(b) - merit(a) || subnetOf(a).localeCompare(subnetOf(b)));
      const chosen = plan.launcher.interface ?? best?.interface;
      return chosen ? [[name, chosen]] : [];
    }),
  );
}

/** Each host's address on that interface, or else its own name. */
export function startUpAddresses(hosts: Pick<Target, "name" | "facts" | "plan">[]): string[] {
  const interfaces = startUpInterfaces(hosts);
  return hosts.map(({ name, facts }) => {
    const address = facts.addresses?.find((one) => one.interface === interfaces.get(name));
    return address ? ipOf(address) : facts.hostname;
  });
}
