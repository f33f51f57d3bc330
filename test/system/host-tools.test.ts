// The host's optional programs, the real ones, on a made-up SMBIOS table and on OpenIPMI's simulated BMC.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { expect, test } from "vitest";
import { eventLog } from "../../ladder/probes/event-log.ts";
import { parseMemorySlots } from "../../parsers/dmidecode.ts";
import { parseEventLog } from "../../parsers/event-log.ts";
import { atEnd, saved, scratch, until } from "../support/cli.ts";
import { needs } from "../support/needs.ts";

/** One structure of type 17. A size of 32 GiB or more goes in the extended field. */
function memoryDevice(handle, { bank, sizeGiB, speed }) {
  const fields = Buffer.alloc(0x28);
  fields.set([17, fields.length, handle]);
  fields.writeUInt16LE(sizeGiB ? 0x7fff : 0, 0x0c);
  fields.set([1, 2, 0x22], 0x10);
  fields.writeUInt16LE(5600, 0x15);
  fields.set([0, 3, 0, 4], 0x17);
  fields.writeUInt32LE(sizeGiB * 1024, 0x1c);
  fields.writeUInt16LE(speed, 0x20);
  return Buffer.concat([fields, Buffer.from(`DIMM 0\0${bank}\0SN${handle}\0M321R8GA0PB0  \0\0`)]);
}

test("dmidecode's slots are read, with an empty one and a slow one", needs("dmidecode"), () => {
  const table = Buffer.concat([
    memoryDevice(1, { bank: "P0 CHANNEL A", sizeGiB: 64, speed: 4800 }),
    memoryDevice(2, { bank: "P0 CHANNEL B", sizeGiB: 0, speed: 0 }),
    memoryDevice(3, { bank: "P1 CHANNEL A", sizeGiB: 128, speed: 4400 }),
    Buffer.from([127, 4, 9, 0, 0, 0]),
  ]);
  const entry = Buffer.alloc(32);
  entry.write("_SM3_\0\x18\x03\x03\0\x01");
  entry.writeUInt32LE(table.length, 0x0c);
  entry[0x10] = entry.length;
  entry[5] = -entry.reduce((sum, byte) => sum + byte) & 0xff;
  const dump = saved("smbios.bin", Buffer.concat([entry, table]));
  const slots = parseMemorySlots(execFileSync("dmidecode", ["--from-dump", dump, "-t", "17"], { encoding: "utf8" }));
  expect(slots).toMatchObject([
    { slot: "P0 CHANNEL A DIMM 0", sizeGiB: 64, speedMTs: 4800, serial: "SN1", partNumber: "M321R8GA0PB0" },
    { slot: "P0 CHANNEL B DIMM 0", sizeGiB: 0, speedMTs: null },
    { slot: "P1 CHANNEL A DIMM 0", sizeGiB: 128, speedMTs: 4400 },
  ]);
});

async function startBmc() {
  const socket = createSocket("udp4").bind(0, "127.0.0.1");
  await once(socket, "listening");
  const { port } = socket.address();
  socket.close();
  const lan = `name "bmc"\nset_working_mc 0x20\nstartlan 1\naddr 127.0.0.1 ${port}\npriv_limit admin
allowed_auths_admin md5\nallowed_auths_user md5\nguid a123456789abcdefa123456789abcdef\nendlan\nuser 2 true "ops" "ops" admin 10 md5\n`;
  const board =
    "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02\nsel_enable 0x20 100 0x0a\nmc_enable 0x20\n";
  const bmc = spawn("ipmi_sim", ["-n", "-c", saved("lan", lan), "-f", saved("board", board), "-s", scratch()], {
    stdio: "ignore",
  });
  atEnd(() => bmc.kill());
  const ipmitool = (...words) => {
    const login = ["-I", "lan", "-H", "127.0.0.1", "-p", port, "-U", "ops", "-P", "ops", "-N", 1, "-R", 1];
    const env = { ...process.env, LC_ALL: "C", TZ: "Asia/Tokyo" };
    const { status, stdout, stderr } = spawnSync("ipmitool", [...login, ...words], { encoding: "utf8", env });
    return status === 0 && `${stdout}\n${stderr}`;
  };
  await until(() => ipmitool("mc", "info"));
  return ipmitool;
}

test("ipmitool's event log is read since boot, by the BMC's clock", needs("ipmitool", "ipmi_sim"), async () => {
  const ipmitool = await startBmc();
  const setClock = (iso) => {
    const bytes = Buffer.alloc(4);
    bytes.writeUInt32LE(Date.parse(iso) / 1000);
    ipmitool("raw", 0x0a, 0x49, ...bytes);
  };
  const log = (type, offset, direction = 0) =>
    ipmitool("raw", 0x0a, 0x44, 0, 0, 2, 0, 0, 0, 0, 0x20, 0, 4, type, 0x53, 0x6f | direction, offset, 0xff, 0xff);
  const events = () => {
    const parsed = parseEventLog(`${ipmitool("sel", "elist")}\n${ipmitool("sel", "time", "get")}\n3600.12 9000.00`);
    return eventLog.measurements["bmc.event"].get(parsed).map(({ value, gravity }) => [value, gravity]);
  };
  const [MEMORY, SUPPLY, DEASSERTED] = [0x0c, 0x08, 0x80];
  setClock("2024-03-09T10:00:00Z");
  expect(events()).toEqual([["none", undefined]]);
  log(SUPPLY, 1);
  setClock("2024-03-09T15:00:00Z");
  expect(events()).toEqual([["none", undefined]]);
  log(MEMORY, 0);
  log(MEMORY, 1);
  log(SUPPLY, 3);
  log(SUPPLY, 3, DEASSERTED);
  expect(events()).toEqual([
    ["Correctable ECC", "minor"],
    ["Uncorrectable ECC", "fault"],
    ["Power Supply AC lost", "past"],
  ]);
});
