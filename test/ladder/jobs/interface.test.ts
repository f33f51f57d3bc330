import { expect, test } from "vitest";
import { startUpInterfaces } from "../../../ladder/jobs/launchers/interface.ts";
import { readAddresses } from "../../../ladder/probes/addresses.ts";

/** `N` in an address stands for the node's number. */
function chosen({ login = "", route = "", unplugged = "", ...addresses }) {
  const hosts = [1, 2].map((number) => {
    const listed = Object.entries(addresses).map(
      ([name, cidr], at) => `${at + 1}: ${name}    inet ${cidr} scope global`,
    );
    const text = [
      `login 198.51.100.9 5000 ${login} 22`,
      `default via 10.0.0.254 dev ${route}`,
      ...listed,
      `9: ${unplugged}: <NO-CARRIER`,
    ].join("\n");
    const facts = { addresses: readAddresses(text.replace(/\bN\b/g, number)) };
    return { name: `gpu${number}`, facts, plan: { launcher: {} } };
  });
  return [...new Set(startUpInterfaces(hosts).values())].join();
}

test.each([
  ["docker0 and a BMC's adapter", { docker0: "172.17.0.1/16", usb0: "169.254.1.2/24", eth0: "10.0.0.N/24" }, "eth0"],
  ["an address that all nodes have", { bmc0: "192.168.7.2/24", eth0: "10.0.0.N/24", route: "bmc0" }, "eth0"],
  ["the login's network", { ib0: "10.1.0.N/16", bond0: "10.2.0.N/16", login: "10.2.0.N" }, "bond0"],
  ["a public login", { eth0: "203.0.113.N/24", eth1: "10.0.0.N/24", login: "203.0.113.N" }, "eth1"],
  ["a private network that is unplugged", { eth0: "203.0.113.N/24", ib0: "10.0.0.N/24", unplugged: "ib0" }, "eth0"],
  ["rails with a subnet for each node", { rail0: "10.9.N.1/31", eth0: "10.0.N.7/24", route: "eth0" }, "eth0"],
  ["nothing that leads out", { docker0: "172.17.0.1/16" }, ""],
])("with %s, jobs start up over the right interface", (_, addresses, expected) => {
  expect(chosen(addresses)).toBe(expected);
});
