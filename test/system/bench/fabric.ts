// The simulator's cabling as a subnet in ibsim, which the real opensm brings up and infiniband-diags read.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buildFabric } from "../../../fixtures/fabric.ts";
import { groupBy } from "../../../ladder/collections.ts";
import { start, until } from "../../support/cli.ts";
import { which } from "../../support/needs.ts";

/** ibsim stops at HDR, so every link runs at half its rate or less. */
const LINKS = { 400: "4xHDR", 200: "4xEDR", 100: "4xQDR" };
const SPINE = "spine-1";
/** Where the leaves of other ports than rails hang, so that one manager serves all. */
const OTHER_UPLINK = 64;
/** opensm has a host of its own: on a switch, the shim would hand it vendstat's queries, and crash it. */
const MANAGER = "manager";
const MANAGER_PORT = 50;

function shim() {
  return readdirSync("/usr/lib")
    .map((folder) => `/usr/lib/${folder}/umad2sim/libumad2sim.so`)
    .find(existsSync);
}

/** The shim shows a process one adapter, always named ibsim0, and leaves a folder where it runs. */
export function onAdapter(folder, adapter, words) {
  return `cd ${folder} && SIM_HOST=${adapter} IBSIM_SERVER_NAME=head LD_PRELOAD=${shim()} exec ${words}`;
}

function topology(fleet, ports) {
  const peer = (port, name, itsPort, link) => `[${port}] "${name}"[${itsPort}] # lid 0 lmc 0 "peer" lid 0 ${link}`;
  const cabled = groupBy(
    ports.filter(({ nic }) => nic.state !== "Down"),
    ({ nic }) => nic.leaf.name,
  );
  const switches = buildFabric(fleet);
  const others = [...cabled].filter(([name]) => !switches.some((one) => one.name === name));
  const box = (name, guid) => [
    `switchguid=0x${guid}\nSwitch 64 "${name}" # "MF0;${name}:MQM8700/U1"`,
    ...(cabled.get(name) ?? []).map(({ id, nic }) => peer(nic.leaf.port, id, 1, LINKS[nic.rateGbps])),
  ];
  const blocks = [
    ...switches.map(({ name, guid, ports: own }) => [
      ...box(name, guid),
      ...[...own].flatMap(([port, { to, lanes }]) => (to.box ? peer(port, to.box.name, to.port, `${lanes}xHDR`) : [])),
      ...(name === SPINE ? [peer(MANAGER_PORT, MANAGER, 1, "4xHDR")] : []),
      ...(name === SPINE ? others.map(([other], at) => peer(OTHER_UPLINK - at, other, OTHER_UPLINK, "4xHDR")) : []),
    ]),
    ...others.map(([name, own], at) => [
      ...box(name, own[0].nic.leaf.guid),
      peer(OTHER_UPLINK, SPINE, OTHER_UPLINK - at, "4xHDR"),
    ]),
    [`caguid=0xff\nCa 1 "${MANAGER}"`, peer(1, SPINE, MANAGER_PORT, "4xHDR")],
    ...ports.map(({ id, nic }) => [
      `caguid=0x${nic.guid}\nCa 1 "${id}"`,
      ...(nic.state === "Down" ? [] : [peer(1, nic.leaf.name, nic.leaf.port, LINKS[nic.rateGbps])]),
    ]),
  ];
  return blocks.map((block) => `${block.join("\n")}\n`).join("\n");
}

const LANE_GBPS = { 53: 50, 25: 25 };

/** Gives each adapter of the model the state and the rate that its port has in the subnet. */
function readBack(head, folder, ports) {
  for (const { id, nic } of ports) {
    const said = head.sh(onAdapter(folder, id, `${which("smpquery")} -D portinfo 0 1`));
    const field = (name) => new RegExp(`^${name}:\\.*(.*)`, "m").exec(said)[1];
    const laneGbps = LANE_GBPS[Number.parseInt(field("LinkSpeedExtActive"), 10)] ?? 10;
    const rateGbps = Number.parseInt(field("LinkWidthActive"), 10) * laneGbps;
    nic.busbwGBps *= rateGbps / nic.rateGbps;
    nic.rateGbps = rateGbps;
    nic.state = { Active: "Active", Initialize: "Initializing", Down: "Down" }[field("LinkState")];
  }
}

/** Runs on the head, and answers the nodes over the bridge. `tell` types a line into ibsim's console. */
export async function startFabric(head, folder, fleet) {
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder);
  head.sh(`chmod 1777 ${folder}`);
  const ports = fleet.flatMap(({ name, nics }) =>
    nics.filter(({ linkLayer }) => linkLayer === "InfiniBand").map((nic) => ({ id: `${name}-${nic.name}`, nic })),
  );
  writeFileSync(join(folder, "subnet"), topology(fleet, ports));
  const ibsim = start([...head.enter, which("ibsim"), "-r", "-s", join(folder, "subnet")], { stdio: "pipe" });
  await until(() => head.sh("ss -Hlun").includes(":7070") || ibsim.child.exitCode !== null);
  if (ibsim.child.exitCode !== null) throw new Error(ibsim.output.stdout + ibsim.output.stderr);

  const log = join(folder, "opensm.log");
  const manager = `env OSM_CACHE_DIR=. OSM_TMP_DIR=. ${which("opensm")} -d2 -f ${log} --dump_files_dir .`;
  const opensm = start([...head.enter, "sh", "-c", onAdapter(folder, MANAGER, manager)]);
  const stop = () => Promise.all([opensm, ibsim].map(({ child, done }) => child.kill("SIGKILL") && done));
  try {
    await until(() => existsSync(log) && readFileSync(log, "utf8").includes("SUBNET UP"), 20);
    readBack(head, folder, ports);
  } catch (error) {
    await stop();
    throw error;
  }
  return {
    stop,
    stopManager: () => opensm.child.kill("SIGKILL") && opensm.done,
    tell: (line) => ibsim.child.stdin.write(`${line}\n`),
  };
}
