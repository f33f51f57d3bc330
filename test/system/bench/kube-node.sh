#!/bin/sh
# kube-node.sh FOLDER NAME ADDRESS
# A node with containerd and a kubelet, as the first process of namespaces and control groups of its own. FOLDER has its
# configuration, and its control plane's is the one above. The kubelet is started again whenever it ends, unless
# FOLDER/stopped is there. All of it ends with this script's input.
set -eu
cd "$1"
hostname "$2"
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
for group in $CGROUPS; do
  mkdir /sys/fs/cgroup/$group
  [ $group = systemd ] && options=none,name=systemd || options=$group
  mount -t cgroup -o $options cgroup /sys/fs/cgroup/$group
done
mount -t tmpfs tmpfs /run
mkdir -p lib log /run/sim
mount --bind lib /var/lib
mount --bind log /var/log
mount --bind sim /run/sim
mount --bind programs /usr/local/sbin
# A kubelet insists on these, and they are the whole machine's. So it is shown copies.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1; do
  copy=/run/${setting#*/}
  echo "${setting#*=}" >"$copy"
  mount --bind "$copy" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

echo waiting for eth0
until ip link show eth0 >/dev/null 2>&1; do sleep 0.1; done
ip link set lo up
ip addr add "$3/16" dev eth0
ip link set eth0 up

containerd --config containerd.toml >containerd.log 2>&1 &
for image in ../*.image.tar; do ctr --connect-timeout 60s --namespace k8s.io images import "$image" >/dev/null; done
while :; do
  [ -e stopped ] || kubelet --config=kubelet.json --kubeconfig=../admin.conf --node-ip="$3" >>kubelet.log 2>&1 || :
  sleep 0.2
done &
read -r _ || :
