import { execFileSync } from "node:child_process";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseLldp } from "../../parsers/lldpctl.ts";
import { atEnd, scratch, site, start, until } from "../support/cli.ts";
import { needs, which } from "../support/needs.ts";

test(
  "Debian's perftest is known for a build without CUDA, and takes every option but those",
  needs("ib_write_bw"),
  async () => {
    const tools = Object.fromEntries(["ib_write_bw", "ib_write_lat"].map((name) => [name, which(name)]));
    const { run, edit } = await site({
      size: 2,
      faults: ["roce"],
      rdma: true,
      tools,
      nccl: { env: { NCCL_IB_SL: "1" } },
    });
    expect((await run("--gate", "rdma")).json.findings).toMatchObject(
      Array(2).fill({ observed: "it was built without CUDA" }),
    );
    // The simulated adapters are not the kernel's, so it gets as far as looking for them.
    edit({ rdma: { memory: "host" } });
    const { json } = await run("--gate", "rdma");
    expect(json.findings).toMatchObject(
      ["node01", "node02"].map((node) => ({ node, remedy: expect.stringContaining("cannot use this port") })),
    );
  },
);

test.for([1, 2])("the real lldpctl is read, with %i interfaces", needs("namespaces", "lldpd"), async (count) => {
  const folder = scratch();
  chmodSync(folder, 0o755);
  const hosts = [];
  for (const name of ["leaf7", "node01"]) {
    const holder = start(["unshare", "-n", "-u", "sh", "-ec", `hostname ${name}; echo ready; exec sleep 300`]);
    atEnd(() => holder.child.kill());
    await until(() => holder.output.stdout);
    hosts.push({
      pid: holder.child.pid,
      socket: join(folder, name),
      enter: ["nsenter", "-t", String(holder.child.pid), "-n", "-u"],
    });
  }
  const on = ({ enter }, script) =>
    execFileSync(enter[0], [...enter.slice(1), "sh", "-ec", script], { encoding: "utf8", stdio: "pipe" });
  const [leaf, node] = hosts;
  for (let port = 1; port <= count; port++) {
    on(leaf, `ip link add swp${port} type veth peer name eth${port} netns ${node.pid}; ip link set swp${port} up`);
    on(node, `ip link set eth${port} up`);
  }
  for (const { enter, socket } of hosts) {
    const { child, done } = start([...enter, which("lldpd"), "-d", "-u", socket, "-I", "swp*,eth*"]);
    atEnd(() => child.kill() && done);
  }
  const heard = () => parseLldp(on(node, `${which("lldpctl")} -u ${node.socket} -f json || echo '{"lldp":{}}'`));
  await until(() => heard().size === count);
  expect(heard().get(`eth${count}`)).toMatchObject([{ name: expect.stringMatching(/^leaf7/), port: `swp${count}` }]);
});
