#!/bin/sh
# control-plane.sh FOLDER [OPTION OF THE API SERVER...]
# etcd and Kubernetes' control plane, for network and process namespaces of their own. It writes admin.conf and ops.conf, a
# login with no rights, and lists each request of that login in audit.log. It prints "ready", and ends with its input.
set -eu
cd "$1"; shift
address=198.18.255.1
ip link set lo up
ip link add br0 type bridge
ip addr add $address/16 dev br0
ip link set br0 up

openssl req -x509 -newkey rsa:2048 -nodes -days 2 -keyout key.pem -out cert.pem \
  -subj /O=system:masters/CN=admin -addext subjectAltName=IP:$address 2>/dev/null
for user in admin ops; do
  cat >$user.conf <<END
current-context: bench
clusters: [{ name: bench, cluster: { server: "https://$address:6443", certificate-authority: $PWD/cert.pem } }]
users: [{ name: $user, user: { token: token-of-$user } }]
contexts: [{ name: bench, context: { cluster: bench, user: $user } }]
END
done
printf '%s\n' token-of-admin,admin,1,system:masters token-of-ops,ops,2 >tokens.csv
cat >audit.yaml <<END
apiVersion: audit.k8s.io/v1
kind: Policy
rules: [{ level: Metadata, users: [ops], omitStages: [ResponseStarted, ResponseComplete] }]
END
cat >admission.yaml <<END
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: PodSecurity
    configuration: { apiVersion: pod-security.admission.config.k8s.io/v1, kind: PodSecurityConfiguration, defaults: { enforce: baseline } }
END

etcd --data-dir etcd --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 >etcd.log 2>&1 &
# One that is killed starts again.
until kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=$address --advertise-address=$address \
  --tls-cert-file=cert.pem --tls-private-key-file=key.pem --token-auth-file=tokens.csv --authorization-mode=RBAC \
  --kubelet-client-certificate=cert.pem --kubelet-client-key=key.pem --kubelet-preferred-address-types=InternalIP \
  --service-account-key-file=key.pem --service-account-signing-key-file=key.pem --service-account-issuer=bench \
  --service-cluster-ip-range=198.19.0.0/24 --allow-privileged --admission-control-config-file=admission.yaml \
  --audit-policy-file=audit.yaml --audit-log-path=audit.log --audit-log-maxsize=2000 "$@" >>apiserver.log 2>&1 || [ $? != 137 ]; do :; done &
until kubectl --kubeconfig=admin.conf get --raw /readyz >/dev/null 2>&1; do
  kill -0 $! || { tail apiserver.log >&2; exit 1; }
  sleep 0.25
done
alone="--kubeconfig=admin.conf --leader-elect=false --secure-port=0"
kube-controller-manager $alone --flex-volume-plugin-dir="$PWD/flex" --controllers="${CONTROLLERS:-*}" >controllers.log 2>&1 &
kube-scheduler $alone >scheduler.log 2>&1 &
echo ready
read -r _ || :
