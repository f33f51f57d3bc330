// The key `kubernetes`.

import { type Static, Type } from "@sinclair/typebox";
import { duration, flag, List, Optional, port, section, text } from "./keys.ts";

const objectName = (description: string, options: object = {}) =>
  text(`${description}, as a name in lower case`, { pattern: "^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$", ...options });
const image = (description: string) => Optional(text(description, { pattern: "^\\S+$" }));

export const Kubernetes = section(
  {
    context: Optional(text("A context of your kubeconfig; by default the current one")),
    namespace: objectName("A namespace that allows privileged pods", { default: "gpu-ladder" }),
    hostImage: image("Any image with a shell, for the pods that read the nodes"),
    loadImage: image("An image with the benchmarks, Open MPI and OpenSSH, for the gates that apply load"),
    imagePullSecrets: List(objectName("A Secret in the namespace"), { default: [] }),
    resources: Optional(
      Type.Unsafe<Record<string, string>>({
        type: "object",
        additionalProperties: text("A quantity, such as 1 or 64Gi", { pattern: "^[0-9.]+[A-Za-z]{0,2}$" }),
        description: "What a load pod requests besides GPUs; by default the RDMA resources that like nodes have",
      }),
    ),
    privileged: flag("Load pods are privileged, for a cluster whose tenants reach RDMA that way", false),
    runtimeClass: Optional(objectName("The load pods' RuntimeClass, where NVIDIA's is not the default")),
    port: {
      ...port,
      default: 22_022,
      description: "The TCP port of the load pods' sshd, on the hosts' network",
    } as typeof port,
    startDeadline: duration("How long a pod may take to start, with the pull of its image", "15m"),
  },
  { description: "For `transport: kubernetes`, or `launcher.type: kubernetes`" },
);
export type KubernetesSettings = Static<typeof Kubernetes>;
