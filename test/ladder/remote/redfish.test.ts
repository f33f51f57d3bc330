import { execFileSync } from "node:child_process";
import { connect } from "node:net";
import { beforeAll, expect, test } from "vitest";
import { redfishOf, serveHttps } from "../../../fixtures/bmc-server.ts";
import { makeCertificate } from "../../../fixtures/certificate.ts";
import { buildFleet } from "../../../fixtures/hardware.ts";
import { bmc as bmcProbe } from "../../../ladder/probes/bmc.ts";
import { measureWith, parseWith } from "../../../ladder/probes/probe.ts";
import { Sheet } from "../../../ladder/probes/sheet.ts";
import { Cluster } from "../../../ladder/remote/cluster.ts";
import { FIRMWARE_INVENTORY, readFirmwareInventory } from "../../../ladder/remote/redfish.ts";
import { atEnd, saved, site, until } from "../../support/cli.ts";
import { needs } from "../../support/needs.ts";
import { loopbackSshd } from "../../support/sshd.ts";

const PASSWORD = "correct horse 7";
process.env.TEST_BMC_PASSWORD = PASSWORD;
const healthy = redfishOf(() => buildFleet("hgx-h100", 1, [])[0]);

let certificate;
beforeAll(async () => {
  certificate = makeCertificate();
});

async function bmc(answer = healthy) {
  const logins = [];
  const { port, close } = await serveHttps(certificate, (request, response) => {
    logins.push(Buffer.from(request.headers.authorization?.slice(6) ?? "", "base64").toString());
    answer(request, response);
  });
  atEnd(close);
  const access = {
    address: `127.0.0.1:${port}`,
    user: "reader",
    passwordEnv: "TEST_BMC_PASSWORD",
    fingerprint: certificate.fingerprint,
  };
  const read = (changes, reach = async (host, to) => connect(to, host)) =>
    readFirmwareInventory({ ...access, ...changes }, reach, 2, new AbortController().signal);
  return { access, logins, read };
}

const answering =
  (members, page = {}) =>
  (request, response) => {
    const links = members.map(({ Id }) => ({ "@odata.id": `${FIRMWARE_INVENTORY}/${Id}` }));
    response.end(
      JSON.stringify(members.find(({ Id }) => request.url.endsWith(`/${Id}`)) ?? { Members: links, ...page }),
    );
  };

test("pages are followed, under a pinned certificate or an authority", async () => {
  const { read, logins } = await bmc();
  for (const trust of [{}, { fingerprint: undefined, ca: saved("ca.pem", certificate.pem) }])
    expect((await read(trust)).stdout.trim().split("\n")).toHaveLength(18);
  expect(new Set(logins)).toEqual(new Set([`reader:${PASSWORD}`]));
});

test("a BMC that drops kept connections is read whole", async () => {
  const used = new WeakSet();
  const { read } = await bmc((request, response) => {
    if (used.has(request.socket)) return request.socket.destroy();
    used.add(request.socket);
    healthy(request, response);
  });
  expect((await read()).stdout.trim().split("\n")).toHaveLength(18);
});

test.each([
  [{ fingerprint: "00".repeat(32) }, "is not the pinned one"],
  [{ fingerprint: undefined }, "is not trusted"],
  [{ passwordEnv: "TEST_UNSET" }, "TEST_UNSET is not set"],
])("with %j nothing is sent", async (changes, message) => {
  const { read, logins } = await bmc();
  expect([(await read(changes)).stderr, logins]).toEqual([expect.stringContaining(message), []]);
});

test.each([
  ["a refusal", (_, response) => response.writeHead(401).end(), "refused the login"],
  ["silence", () => {}, "did not answer"],
  ["a page short of its count", answering([], { "Members@odata.count": 3 }), "declares 3 entries"],
  [
    "a link to another host",
    answering([{ Id: "A" }], { "Members@odata.nextLink": "https://localhost:1/x" }),
    "links to another host",
  ],
])("%s ends it after one request", async (_, answer, message) => {
  const { read, logins } = await bmc(answer);
  expect([(await read()).stderr, logins.length]).toEqual([expect.stringContaining(message), 1]);
});

test("parts keep their names across upgrades, and spare images are left out", async () => {
  const members = [
    { Id: "Installed-25227-6.00.30.00__iDRAC.Embedded.1-1", Version: "6.00.30.00" },
    { Id: "Previous-25227-4.40.29.00__iDRAC.Embedded.1-1", Version: "4.40.29.00" },
    { Id: "UEFI-Pending", Version: "9" },
    { Id: "7", Name: "Power Supply", Version: "1.0" },
    { Id: "8", Name: "Power Supply", Version: "Not Present" },
    { Id: "HGX_FW_GPU_1", Version: "97", Status: { Health: "Critical", State: "Absent" } },
  ];
  const sheet = new Sheet([await (await bmc(answering(members))).read()]);
  const parsed = parseWith(bmcProbe, sheet);
  if (parsed) sheet.measurements.push(...measureWith(bmcProbe, parsed));
  expect(sheet.measurements.filter(({ part }) => part).map(({ part, value }) => `${part}: ${value}`)).toEqual([
    "iDRAC.Embedded.1-1: 6.00.30.00",
    "Power Supply #1: 1.0",
    "Power Supply #2: absent",
    "HGX_FW_GPU_1: absent",
    "HGX_FW_GPU_1: Critical, Absent",
  ]);
});

test("the password reaches no file, no output and no local command", async () => {
  const { access } = await bmc();
  const siteChecks = [{ id: "leak", command: "env", after: "firmware", load: false }];
  const place = await site({ size: 1, siteChecks, transport: "local" });
  place.edit({ nodes: [{ name: "node01", bmc: access }], env: place.cluster.hardware.environment("node01") });
  const { code, stdout, stderr } = await place.run();
  expect([code, stdout + stderr]).toEqual([0, expect.not.stringContaining(PASSWORD)]);
  const holding = (text) =>
    execFileSync("sh", ["-c", 'grep -rlF -e "$0" "$1"; :', text, place.out], { encoding: "utf8" });
  expect([holding(PASSWORD), holding(btoa(`reader:${PASSWORD}`)), holding("CUDA_DEVICE_ORDER")]).toEqual([
    "",
    "",
    expect.stringContaining("leak/node01.txt"),
  ]);
});

test.each(["ssh", "openssh"])("with %s it goes through the bastion", needs("sshd", "ssh"), async (transport) => {
  const { read, access } = await bmc();
  const { port, key, knownHosts, output } = await loopbackSshd(["LogLevel DEBUG1"]);
  const ssh = {
    port,
    identityFile: key.path,
    knownHosts,
    config: "none",
    hostKeys: "strict",
    handshakes: 8,
    jump: `127.0.0.1:${port}`,
  };
  const cluster = new Cluster({
    transport,
    ssh,
    nodes: [{ name: "n", address: "127.0.0.1" }],
    env: {},
    deadlines: { connect: "20s" },
  });
  atEnd(() => cluster.close());
  expect(await read({}, (await cluster.connect("n")).reach)).toMatchObject({ exitCode: 0, stderr: "" });
  await until(() => output.stderr.includes(`target ${access.address.replace(":", " port ")}`), 5);
});
