// Lets mpirun log in from one load pod to the others: an sshd in each, and a key that only this run's pods ever hold.

import { generateKeyPairSync } from "node:crypto";
import { cached } from "../../collections.ts";
import type { KubernetesSettings } from "../../inventory/schemas/kubernetes.ts";
import type { Measurement } from "../../model/measurement.ts";
import { type NodeAccess, unreachedSheet } from "../../probes/run-on.ts";
import { Sheet } from "../../probes/sheet.ts";
import { query, type Target, tool } from "../../probes/target.ts";
import { toolsEnv } from "../../probes/tools.ts";
import type { Command } from "../../remote/batch-script.ts";
import type { Cluster } from "../../remote/cluster.ts";
import type { Connection } from "../../remote/connection.ts";
import { POD_FOLDER } from "../../remote/kubernetes/manifests.ts";
import { quote } from "../../remote/shell.ts";

const FOLDER = `${POD_FOLDER}/ssh`;

/** What mpirun calls in place of ssh. */
export const POD_SSH = `${FOLDER}/ssh`;

/**
 * The one key is also each pod's host key, so both ends know the other. A login gets none of the image's variables, and
 * its libraries are found by them, so they are kept in a file. sshd turns away an account that the image has locked.
 */
function sshdScript(host: Target): string {
  const { port } = host.plan.kubernetes as KubernetesSettings;
  const server = [
    `Port ${port}`,
    `HostKey ${FOLDER}/key`,
    `AuthorizedKeysFile ${FOLDER}/key.pub`,
    `PidFile ${FOLDER}/pid`,
    "AuthenticationMethods publickey",
    "PermitRootLogin prohibit-password",
    "DisableForwarding yes",
    "StrictModes no",
    `ForceCommand exec sh -c '. ${FOLDER}/env; eval "$SSH_ORIGINAL_COMMAND"'`,
  ];
  const client = `-F none -p ${port} -l root -i ${FOLDER}/key -o IdentitiesOnly=yes -o HostKeyAlias=ladder -o StrictHostKeyChecking=yes -o UserKnownHostsFile=${FOLDER}/known`;
  return `mkdir -p -m 700 ${FOLDER} && cd ${FOLDER} && mkdir -p /run/sshd || exit
[ ! -s pid ] || exit 0
! grep -qs '^root:!' /etc/shadow || sed -i 's/^root:![^:]*:/root:*:/' /etc/shadow
ssh=$(command -v ssh) || { echo "ssh: not found" >&2; exit 127; }
(umask 077; printf %s "$LADDER_KEY" >key) && ssh-keygen -y -f key >key.pub || exit
unset LADDER_KEY
sed 's/^/ladder /' key.pub >known
printf '#!/bin/sh\\nexec %s ${client} "$@"\\n' "$ssh" >ssh && chmod +x ssh
(unset PWD OLDPWD; export -p) >env
printf '%s\\n' ${server.map(quote).join(" ")} >config
: >log; ${tool(host, "sshd")} -f ${FOLDER}/config -E ${FOLDER}/log
until [ -s pid ] || grep -v '^Server listening\\|^Bind to port .* on ::' log >&2; do sleep 0.02; done
[ -s pid ]`;
}

const KEYS = new WeakMap<Cluster, string>();
const READY = new WeakSet<Connection>();

function newKey(): string {
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  return privateKey.export({ type: "sec1", format: "pem" }).toString();
}

const ADVICE =
  "The load image needs OpenSSH's server and client. If the port is taken on the host, set kubernetes.port.";

/** Starts the host's load pod and its sshd, unless they run. Returns what kept it from that. */
export async function allowLogins(access: NodeAccess, host: Target): Promise<Measurement[]> {
  const { cluster, stop } = access;
  try {
    const pod = await cluster.connect(host.name, { signal: stop, place: "load" });
    if (READY.has(pod)) return [];
    // Any user of the node can read a command's words, and only root its variables.
    const env = { ...toolsEnv(host.facts.toolsFolder), LADDER_KEY: cached(KEYS, cluster, newKey) };
    const command: Command = { ...query(host, "sshd", sshdScript(host)), place: "load" };
    const sheet = new Sheet(await cluster.run(host.name, [command], { signal: stop, env }));
    sheet.read("sshd", () => {});
    if (!sheet.measurements.length) READY.add(pod);
    return sheet.measurements.map((one) => ({
      ...one,
      from: undefined,
      note: sheet.evidence[0]?.exitCode ? ADVICE : one.note,
    }));
  } catch (error) {
    return unreachedSheet(error).measurements;
  }
}
