// Says what a fresh clone lacks for `npm run demo`, the tests or `npm run bench`, and installs it where it may.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, statSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fetchSystemPrograms } from "./system-programs.js";

process.chdir(join(import.meta.dirname, ".."));

/** Debian packages, each with the programs or files of which any one shows that it is there. */
const DEMO = {
  chromium: [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    process.env.LADDER_BROWSER ?? "chromium",
  ],
  "fonts-dejavu-core": ["/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf"],
  "fonts-noto-core": ["/usr/share/fonts/truetype/noto/NotoSans-Regular.ttf"],
};
const SSH = { "openssh-server": ["sshd"], "openssh-client": ["ssh"], iproute2: ["ip"] };
const ETCD = { "etcd-server": ["etcd"], openssl: ["openssl"] };
const KUBELET = { containerd: ["containerd"], runc: ["runc"] };
const SYSTEM = {
  ...DEMO,
  ...SSH,
  ...ETCD,
  ...KUBELET,
  "fonts-noto-cjk": ["/usr/share/fonts/opentype/noto/NotoSansCJK-Regular.ttc"],
  "poppler-utils": ["pdftotext"],
  "openmpi-bin": ["mpirun.openmpi"],
  "libopenmpi-dev": ["/usr/share/doc/libopenmpi-dev"],
  gcc: ["gcc"],
  "slurm-wlm": ["slurmctld"],
  munge: ["munged"],
  // Slurm loads PMIx by the name that only the development package has.
  "libpmix-dev": ["/usr/share/doc/libpmix-dev"],
  "infiniband-diags": ["ibstat"],
  "ibsim-utils": ["ibsim"],
  libumad2sim0: ["/usr/share/doc/libumad2sim0"],
  opensm: ["opensm"],
  perftest: ["ib_write_bw"],
  lldpd: ["lldpd"],
  dmidecode: ["dmidecode"],
  ipmitool: ["ipmitool"],
  openipmi: ["ipmi_sim"],
  pciutils: ["lspci"],
  procps: ["pkill"],
  sudo: ["visudo"],
  git: ["git"],
  prometheus: ["promtool"],
};
const NEEDS = {
  demo: DEMO,
  test: {},
  system: SYSTEM,
  bench: { ...SYSTEM, pdsh: ["pdsh"], clustershell: ["clush"] },
};

const folders = [...process.env.PATH.split(delimiter), "/usr/sbin", "/sbin"];
const isThere = (name) =>
  name.startsWith("/") ? existsSync(name) : folders.some((folder) => existsSync(join(folder, name)));
const run = (...words) => spawnSync(words[0], words.slice(1), { stdio: ["ignore", 2, 2] }).status === 0;

const installed = "node_modules/.package-lock.json";
const { dependencies, devDependencies } = JSON.parse(readFileSync("package.json", "utf8"));
const lacksPackage = Object.keys({ ...dependencies, ...devDependencies }).some(
  (name) => !existsSync(`node_modules/${name}`),
);
if (
  lacksPackage ||
  !existsSync(installed) ||
  statSync(installed).mtimeMs + 2000 < statSync("package-lock.json").mtimeMs
) {
  console.error("Installing npm packages.");
  if (!run("npm", "ci", "--include=dev", "--ignore-scripts")) process.exit(1);
}

const missing = Object.entries(NEEDS[process.argv[2]]).flatMap(([name, signs]) => (signs.some(isThere) ? [] : name));
if (missing.length) {
  console.error(`This machine lacks: ${missing.join(" ")}`);
  const sudo = process.getuid() === 0 ? [] : ["sudo", "-n"];
  const install = ["apt-get", "install", "-y", "--no-install-recommends", ...missing];
  const allowed = isThere("apt-get") && (!sudo.length || spawnSync("sudo", ["-n", "true"]).status === 0);
  // The tests start their own servers, so Debian's are kept from starting as they are installed.
  const quietly = ["env", "DEBIAN_FRONTEND=noninteractive", "SYSTEMD_OFFLINE=1", "RUNLEVEL=1"];
  if (!allowed || !run(...sudo, "apt-get", "update") || !run(...sudo, ...quietly, ...install)) {
    console.error(
      `Going on without them: no PDF without a browser, and tests that need one are skipped. To install:\n  sudo ${install.join(" ")}`,
    );
  }
}
if (["system", "bench"].includes(process.argv[2])) fetchSystemPrograms();
