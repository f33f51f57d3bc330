import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { buildFleet } from "../../../fixtures/hardware.ts";
import { smiVersion } from "../../../scripts/system-programs.js";
import { atEnd, injections } from "../../support/cli.ts";
import { buildNvml } from "./build.ts";
import { startFabric } from "./fabric.ts";
import { startHosts } from "./hosts.ts";
import { installRealTools } from "./node-tools.ts";

/** Shows a node its simulated devices at /sys, by links, so that they can be written anew. Its processors stay the real ones. */
function mountSys({ folder, hardware }, node) {
  const view = join(folder, `sys-${node.name}`);
  mkdirSync(join(view, "devices/system"), { recursive: true });
  for (const path of ["bus", "class", "devices/pci0000:00"])
    symlinkSync(join(hardware.nodeFolder(node.name), "root/sys", path), join(view, path));
  node.sh(`mount --bind /sys/devices/system ${view}/devices/system; mount --rbind ${view} /sys`);
}

/** The four hosts, with the vendors' real programs in place of the simulator's. `setFaults` must be awaited. */
export async function startRealNodes() {
  const hosts = await startHosts();
  const folders = { nvml: join(hosts.folder, "nvml"), fabric: join(hosts.folder, "fabric") };
  buildNvml(folders.nvml);
  for (const node of hosts.nodes) mountSys(hosts, node);
  let fabric;
  atEnd(() => fabric?.stop());
  const setFaults = async (...faults) => {
    const fleet = buildFleet("hgx-h100", hosts.nodes.length, injections(faults));
    for (const { versions } of fleet)
      Object.assign(versions, { driver: smiVersion(), fabricManager: smiVersion(), cuda: "12.2.140" });
    await fabric?.stop();
    fabric = await startFabric(hosts.head, folders.fabric, fleet);
    hosts.install(fleet);
    for (const node of fleet) installRealTools(hosts.hardware, node, folders);
  };
  await setFaults();
  return { ...hosts, setFaults, simulate: hosts.setFaults, fabric: () => fabric };
}
