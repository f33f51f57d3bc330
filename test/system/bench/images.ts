// The bench's container images, in the format of `docker save`.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { buildRank } from "./build.ts";

function pack(folder, name, config, fill) {
  const work = join(folder, `${name}.image`);
  const place = (path) => {
    mkdirSync(dirname(join(work, "root", path)), { recursive: true });
    return join(work, "root", path);
  };
  fill(place);
  execFileSync("tar", ["-C", "root", "-cf", "layer.tar", "."], { cwd: work });
  const layer = createHash("sha256")
    .update(readFileSync(join(work, "layer.tar")))
    .digest("hex");
  const architecture = process.arch === "x64" ? "amd64" : process.arch;
  const rootfs = { type: "layers", diff_ids: [`sha256:${layer}`] };
  writeFileSync(join(work, "config.json"), JSON.stringify({ architecture, os: "linux", config, rootfs }));
  const manifest = [{ Config: "config.json", RepoTags: [`localhost/${name}:1`], Layers: ["layer.tar"] }];
  writeFileSync(join(work, "manifest.json"), JSON.stringify(manifest));
  execFileSync("tar", ["-cf", `${work}.tar`, "manifest.json", "config.json", "layer.tar"], { cwd: work });
  return `localhost/${name}:1`;
}

/** Nothing but a shell is on its PATH. It also serves as the pods' sandbox. */
export function shellImage(folder) {
  return pack(folder, "shell", { Env: ["PATH=/bin"], Cmd: ["/sandbox/sleep", "infinity"] }, (place) => {
    const libraries = execFileSync("ldd", ["/bin/dash"], { encoding: "utf8" }).match(/\/\S+/g);
    const copy = (from, to) => cpSync(from, place(to), { dereference: true });
    for (const library of libraries) copy(library, library);
    copy("/bin/dash", "bin/sh");
    copy("/bin/sleep", "sandbox/sleep");
  });
}

export const IN_THE_IMAGE = [
  ...["deviceQuery", "bandwidthTest", "p2pBandwidthLatencyTest", "nvbandwidth", "dcgmi", "gpu_burn"],
  ...["ib_write_bw", "ib_write_lat", "numactl", "nvcc", "all_reduce_perf"],
];

/**
 * The benchmarks, with ranks that call MPI. Its sshd and Open MPI are this machine's, whose /usr the nodes' runtime mounts.
 * As in real images, its programs work only with its own variables.
 */
export function loadImage(folder, name, standIns, { cuda, nccl, hasDriver = true }) {
  const Env = [
    "PATH=/opt/bench/bin:/usr/bin:/usr/sbin",
    "LADDER_ROOT=/run/sim/node/root",
    "LD_LIBRARY_PATH=/opt/bench/lib",
    `NCCL_VERSION=${nccl}-1`,
  ];
  return pack(folder, name, { Env }, (place) => {
    for (const link of ["bin", "lib", "lib64", "sbin"]) symlinkSync(`usr/${link}`, place(link));
    for (const path of ["/etc/alternatives", "/etc/openmpi", "/etc/ld.so.cache", "/etc/passwd", "/etc/group"])
      cpSync(path, place(path), { recursive: true, verbatimSymlinks: true });
    writeFileSync(place("etc/shadow"), "root:!locked:20000::::::\n");
    for (const path of ["tmp", "root"]) mkdirSync(place(path));
    for (const tool of [...IN_THE_IMAGE, ...(hasDriver ? ["nvidia-smi"] : [])])
      cpSync(join(standIns, tool), place(`opt/bench/bin/${tool}`));
    buildRank(place("opt/bench/bin/all_reduce_perf"));
    writeFileSync(place("opt/bench/bin/nv-hostengine"), '#!/bin/sh\necho nv-hostengine >>"$LADDER_ROOT/../ran"\n', {
      mode: 0o755,
    });
    const release = cuda.replace(/\.\d+$/, "");
    writeFileSync(
      place("opt/bench/bin/nvcc"),
      `#!/bin/sh\necho "Cuda compilation tools, release ${release}, V${cuda}"\n`,
    );
    writeFileSync(place(`opt/bench/lib/libnccl.so.${nccl}`), `\0NCCL version ${nccl}+cuda${release}\0`);
    symlinkSync(`libnccl.so.${nccl}`, place("opt/bench/lib/libnccl.so.2"));
  });
}
