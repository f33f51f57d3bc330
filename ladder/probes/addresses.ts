import { capture, lines } from "../../parsers/text.ts";
import type { Address } from "./facts.ts";
import type { Probe } from "./probe.ts";

const ADDRESSES_SCRIPT = `echo "login $SSH_CONNECTION"
ip -4 route show default && ip -o -4 addr show up && ip -o link show up | sed -n 's/NO-CARRIER.*/NO-CARRIER/p'`;

/** Bridges and tunnels of containers and guests, which lead to no other node. */
const LOCAL_INTERFACES =
  /^(lo$|docker|br-[0-9a-f]{12}|virbr|lx[cd]br|podman|cni|flannel|cali|cilium|veth|tunl|vxlan|kube-|nodelocaldns)/;
const LOCAL_ADDRESSES = /^(127|169\.254)\./;
const MOST_ADDRESSES = 64;

/** The IPv4 addresses by which other nodes might reach this one. */
export function readAddresses(text: string): Address[] {
  const all = lines(text);
  const login = capture(all, /^login \S+ \d+ (\S+)/);
  const routed = capture(all, /^default .*\bdev (\S+)/);
  const unplugged = all.flatMap((line) => /^\d+: ([\w.-]+)\S* <.*NO-CARRIER/.exec(line)?.[1] ?? []);
  return all
    .flatMap((line): Address | [] => {
      const [, name = "", ip = "", bits = "32"] =
        /^\d+: ([\w.-]+)\S*\s+inet ([\d.]+)(?: peer [\d.]+)?(?:\/(\d+))?/.exec(line) ?? [];
      if (!ip || LOCAL_INTERFACES.test(name) || LOCAL_ADDRESSES.test(ip) || unplugged.includes(name)) return [];
      const role = ip === login ? "login" : name === routed ? "default route" : undefined;
      return { interface: name, cidr: `${ip}/${bits}`, role };
    })
    .slice(0, MOST_ADDRESSES);
}

export const addresses: Probe<Address[]> = {
  name: "addresses",
  area: "host",
  script: () => ADDRESSES_SCRIPT,
  exits: "any",
  parse: readAddresses,
  facts: (found) => ({ addresses: found }),
  measurements: {},
};
