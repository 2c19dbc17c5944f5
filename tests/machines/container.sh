#!/bin/sh
# A container: an overlay for its root, and namespaces of its own for mounts, processes and cgroups.
# shellcheck source=checks.sh
. /mnt/checks.sh

if [ $$ = 1 ]; then
    mkdir -p /home/work && cd /home/work || exit
    says 'the facts see through the overlay' 0 "overlay on ext4.* $(disk disk1)\|$(disk disk1).*overlay on ext4" 'abperf facts'
    scheduler "$(disk disk1)"
    as_root
    mount -o remount,ro,bind /sys/fs/cgroup
    says 'read-only cgroups' 2 'is read-only' 'abperf time true --set cgroup.memory.max=1g'
    exit
fi

work_on "/dev/$(disk disk1)"
modprobe -a overlay loop kyber-iosched
mkdir upper spare root lower && touch hosts
mount --bind / lower
mount -t overlay overlay -o lowerdir=lower,upperdir=/work/upper,workdir=/work/spare root
echo '+cpu +io +memory +pids' >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/container
cat >enter <<'END'
set -e
for dir in dev mnt lib/modules run tmp; do mount --rbind /$dir root/$dir; done
mount -t proc proc root/proc
mount -t sysfs sysfs root/sys
mount -t cgroup2 cgroup2 root/sys/fs/cgroup
touch root/etc/hosts && mount --bind hosts root/etc/hosts
cd root && mkdir old && pivot_root . old && cd / && umount -l /old
exec sh /mnt/container.sh
END
unshare --mount --pid --fork sh -c 'echo 0 >/sys/fs/cgroup/container/cgroup.procs; exec unshare --cgroup sh enter'
echo finished
