// The programs of the system tests that no package installs as they are needed. They are fetched once, and never shipped.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** Outside the checkout, since the tests' own user must be able to read it. */
const FOLDER = "/var/cache/gpu-ladder-tests";

export const NVIDIA_SMI = join(FOLDER, "nvidia-smi/usr/lib/nvidia/current/nvidia-smi");
export const SMI_VERSION = join(FOLDER, "nvidia-smi/version");

/** By release. Like HPC-X, each lies in another place than the one that it was installed to. */
export const MOVED_MPI = { 4: join(FOLDER, "openmpi-4/ompi"), 5: join(FOLDER, "openmpi-5/ompi") };

/** kubectl, the kubelet and the control plane. */
export const KUBERNETES = join(FOLDER, "kubernetes/bin");

function run(words, cwd) {
  return execFileSync(words[0], words.slice(1), { cwd, encoding: "utf8", stdio: ["ignore", "pipe", 2] });
}

/** From the non-free part of the machine's own Debian mirror. Installing it would bring the driver too. */
function unpackNvidiaSmi(work) {
  const sources = run(["apt-get", "indextargets", "--format", "deb $(REPO_URI) $(RELEASE) non-free", "Origin: Debian"]);
  writeFileSync(join(work, "sources.list"), [...new Set(sources.split("\n"))].join("\n"));
  mkdirSync(join(work, "lists/partial"), { recursive: true });
  const own = {
    "Dir::Etc::sourcelist": join(work, "sources.list"),
    "Dir::Etc::sourceparts": "-",
    "Dir::State::lists": join(work, "lists"),
    "Dir::Cache": work,
    "APT::Sandbox::User": "root",
  };
  const apt = ["apt-get", "-qq", ...Object.entries(own).map(([name, value]) => `-o${name}=${value}`)];
  run([...apt, "update"]);
  run([...apt, "download", "nvidia-smi"], work);
  const archive = readdirSync(work).find((name) => name.endsWith(".deb"));
  run(["dpkg-deb", "-x", archive, join(FOLDER, "nvidia-smi")], work);
  writeFileSync(SMI_VERSION, /_([\d.]+)/.exec(archive)[1]);
}

/** Installs packages into a new folder below `work`, and moves that to `path`. */
function fromCondaForge(packages, path, work) {
  const installer = ["micromamba", "mamba", "conda"].find((name) => spawnSync(name, ["--version"]).status === 0);
  if (!installer) throw new Error("it comes from conda-forge, and micromamba is not on PATH");
  const built = join(work, "built-here");
  run([installer, "create", "-y", "-q", "-p", built, "--override-channels", "-c", "conda-forge", ...packages]);
  mkdirSync(join(path, ".."), { recursive: true });
  renameSync(built, path);
}

export function smiVersion() {
  return readFileSync(SMI_VERSION, "utf8");
}

export function fetchSystemPrograms() {
  const programs = [
    ["nvidia-smi", SMI_VERSION, unpackNvidiaSmi],
    ...Object.entries(MOVED_MPI).map(([release, path]) => [
      `Open MPI ${release}`,
      path,
      (work) => fromCondaForge([`openmpi=${release}`], path, work),
    ]),
    [
      "Kubernetes",
      KUBERNETES,
      (work) => fromCondaForge(["kubernetes-server=1.34", "kubernetes-client=1.34"], join(KUBERNETES, ".."), work),
    ],
  ];
  for (const [name, , fetch] of programs.filter(([, sign]) => !existsSync(sign))) {
    const work = join(FOLDER, "work");
    console.error(`Fetching ${name} into ${FOLDER}.`);
    try {
      rmSync(work, { recursive: true, force: true });
      mkdirSync(work, { recursive: true });
      fetch(work);
      rmSync(work, { recursive: true });
    } catch (error) {
      console.error(`Going on without ${name}, so its tests are skipped: ${error.message}`);
    }
  }
}
