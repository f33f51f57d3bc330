import { TOOL_ERROR, TOOL_FAULT } from "../../model/events.ts";
import { FABRIC_NOT_READY, GPU_IN_USE } from "../../probes/cuda-fault.ts";

export interface NcclCause {
  pattern: RegExp;
  remedy: string;
  /** The host that logs it is the one at fault, and not a victim of its peer. */
  local: boolean;
  /** A fault of the cluster, or an error of the set-up. */
  id: string;
}

function cause(pattern: RegExp, remedy: string, local: boolean, id = TOOL_FAULT): NcclCause {
  return { pattern, remedy, local, id };
}

/** WARNs that healthy jobs print. The first is NCCL's monitoring service, whose port another process may hold. */
export const HARMLESS_WARNINGS =
  /Call to bind failed: Address already in use|async (error )?event ?: (client reregistration|port active|GID table change)/i;

/** Known complaints of NCCL and nccl-tests, the most telling first. They are matched after their source file's name. */
export const NCCL_CAUSES: NcclCause[] = [
  cause(/Cuda failure.*(out of memory|busy or unavailable)/, GPU_IN_USE, true, TOOL_ERROR),
  cause(
    /ibv_(reg_mr\w*|create_qp|create_cq) failed with error (?!Cannot allocate|Resource temporarily)/,
    "The adapter's driver refused NCCL. Check that nvidia-peermem and the RDMA libraries match their drivers, and read the kernel log.",
    true,
  ),
  cause(
    /ibv_(reg_mr\w*|create_qp|create_cq) failed/,
    "Memory registration failed, which usually means a locked-memory limit. Make `ulimit -l` unlimited inside jobs: in limits.conf for sshd, and LimitMEMLOCK for slurmd.",
    true,
  ),
  cause(/system not yet initialized/, FABRIC_NOT_READY, true),
  cause(
    /Failed to bind NVLink SHARP|nvls\.cc.*Cuda failure/,
    "NVLS could not be set up. Reset the GPUs. Restart the fabric manager. Read the switch trays' logs.",
    true,
  ),
  cause(
    /enqueue\.cc.*Cuda failure.*'(invalid argument|no kernel image|invalid device function)|exceeds device\/fn maxSharedMem/,
    "NCCL could not start its kernel, usually because it is older than this GPU. Upgrade NCCL.",
    true,
  ),
  cause(
    /NET\/OFI Unable to register memory/,
    "The libfabric plugin could not register GPU memory. Upgrade the EFA software and the plugin, and check `ulimit -l` inside jobs.",
    true,
  ),
  cause(
    /Invalid number of GPUs|invalid device ordinal/,
    "A rank sees fewer GPUs than the node should have. Check nvidia-smi there, and that the launcher gives each rank all of them.",
    true,
    TOOL_ERROR,
  ),
  cause(
    /MNNVL.* is available but not (working|supported)/,
    "Multi-node NVLink is not working. Check the IMEX domain and its channels.",
    true,
  ),
  cause(
    /creating shared memory segment|failed to extend \/dev\/shm/,
    "/dev/shm is too small for the job. Enlarge it, in the container if there is one.",
    true,
    TOOL_ERROR,
  ),
  cause(
    /Duplicate GPU detected|Multiple Ranks are using the same GPU/,
    "Two ranks were given one GPU. Each rank must see all of its node's GPUs.",
    false,
    TOOL_ERROR,
  ),
  cause(
    /Got (non-fatal )?async (error )?event.*(error|fatal)|async fatal event/,
    "An adapter reported a port or queue error. Check that rail's link.",
    true,
  ),
  cause(
    /(with error 4,|status=(4 |\w+\(4\))).*vendor.err.81/,
    "The adapter could not reach GPU memory. Turn off ACS, and put the IOMMU in passthrough. Check that nvidia-peermem or DMA-BUF suits the driver.",
    true,
  ),
  cause(
    /with error 12,|status=(12 |\w+\(12\))/,
    "RDMA retries ran out. Check that these nodes' rails reach each other, their links, and on RoCE the GID index.",
    false,
  ),
  cause(
    /ibv_modify_qp failed/,
    "A queue pair found no path. Check the GID index and the routes between rails; NCCL_CROSS_NIC=0 keeps traffic on its rail.",
    false,
  ),
  cause(
    /incompatible devices|different link_layer/,
    "InfiniBand and RoCE ports are mixed. Set NCCL_IB_HCA to the rails.",
    false,
  ),
  cause(
    /Mismatched NCCL version/,
    "The hosts load different NCCL libraries. Make LD_LIBRARY_PATH and the packages agree.",
    false,
  ),
  cause(/wrong type \d != \d/, "The hosts chose different transports. Find the one that fell back to sockets.", false),
  cause(
    /socket(Start|Poll)Connect/,
    "NCCL's start-up connections failed. Set launcher.interface, and check the firewall.",
    false,
  ),
  cause(/remote process exited|Got completion from peer/, "A peer went away. Read its log for the first error.", false),
];
