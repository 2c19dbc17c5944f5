#!/bin/sh
# NFS, served by the same machine.
# shellcheck source=checks.sh
. /mnt/checks.sh

work_on "/dev/$(disk disk1)"
ip link set lo up
modprobe -a nfsd nfsv4
mount -t nfsd nfsd /proc/fs/nfsd
exportfs -o rw,no_root_squash,insecure,fsid=0,no_subtree_check,async 127.0.0.1:/work
rpc.mountd --no-nfs-version 3
rpc.nfsd --no-nfs-version 3 --grace-time 10 --lease-time 10 2
mkdir /remote && mount -t nfs4 127.0.0.1:/ /remote && cd /remote || exit

readme
own_settings
system_settings
limits
COLD_PROOF=", but the file server's cache cannot be seen"
DIRECT_PROOF="bypassed the page cache$COLD_PROOF" direct_and_cold
holds queue.read_ahead_kb=64 "grep -qx 64 /sys/class/bdi/$(mountpoint -d /remote)/read_ahead_kb" 'in nfs4 itself'
says 'a scheduler' 2 'no block device can be seen' 'abperf time true --set queue.scheduler=none'
killed '--set sysctl.vm.swappiness=3 --set cgroup.memory.max=1g'
echo finished
