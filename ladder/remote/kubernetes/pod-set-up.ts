// Shell text that runs in a pod's own folder before each batch.

import { exportLines } from "../shell.ts";
import { POD_FOLDER } from "./manifests.ts";

const DRIVER_ROOT = "/run/nvidia/driver";

/**
 * With the GPU Operator, the driver's programs are in its container, whose files the host has at this path. The script
 * for a bug report writes into the current folder, so it runs outside.
 */
export const FIND_DRIVER = `[ -d bin ] || mkdir bin
  for name in nvidia-smi nv-fabricmanager nvidia-imex-ctl nvidia-debugdump $(command -v ibstat >/dev/null || echo ibstat); do
    [ ! -e bin/$name ] && { [ -x ${DRIVER_ROOT}/usr/bin/$name ] || [ -x ${DRIVER_ROOT}/usr/sbin/$name ]; } || continue
    printf '#!/bin/sh\\nexec chroot ${DRIVER_ROOT} %s "$@"\\n' $name >bin/.$$ && chmod +x bin/.$$ && mv bin/.$$ bin/$name
  done
  [ ! -x ${DRIVER_ROOT}/usr/bin/nvidia-bug-report.sh ] || ln -sf ${DRIVER_ROOT}/usr/bin/nvidia-bug-report.sh bin
  PATH=${POD_FOLDER}/bin:$PATH`;

/** A pod with no GPU has no driver library, and some programs need one even to print their usage. */
export function imageSetUp(imageId: string): string {
  const compat = `export LD_LIBRARY_PATH="\${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/cuda/compat"`;
  return [...exportLines({ LADDER_IMAGE_ID: imageId }), compat].join("; ");
}

export const NO_DRIVER = "the load pod was given no NVIDIA driver";

/**
 * Without the driver, CUDA programs fail as if the node's were broken. dcgmi only talks to an engine, which a container
 * does not start. Where the host has one, its port is taken, and that one serves.
 */
export function loadSetUp(usesDcgm: boolean): string {
  return `[ -e ready ] || {
    command -v nvidia-smi || ls /usr/local/nvidia/lib64/libcuda.so.1 || /sbin/ldconfig -p | grep libcuda.so.1
  } >/dev/null 2>&1 || { echo "${NO_DRIVER}" >&2; exit 1; }
  [ -e ready ] || { ${usesDcgm ? "timeout 15 nv-hostengine >/dev/null 2>&1; " : ""}: >ready; }`;
}
