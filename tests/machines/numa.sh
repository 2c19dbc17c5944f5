#!/bin/sh
# Two NUMA nodes and 64 CPUs. The disk is on the second node, under a volume.
# shellcheck source=checks.sh
. /mnt/checks.sh

modprobe dm-mod
own=$(disk disk1)
DM_DISABLE_UDEV=1 dmsetup create volume --table "0 2000000 linear /dev/$own 0"
work_on /dev/mapper/volume

holds numa=device 'grep -q bind:1 /proc/self/numa_maps && grep -qx "Cpus_allowed_list:.32-63" /proc/self/status' numa=1
holds numa=0 'grep -q bind:0 /proc/self/numa_maps && grep -qx "Cpus_allowed_list:.0-31" /proc/self/status'
holds cgroup.cpuset.cpus=40-43 'grep -qx "Cpus_allowed_list:.40-43" /proc/self/status'
says 'a profile' 0 'asleep on a timer' "abperf time 'sleep 0.01' 'sleep 0.9' --rounds 5 --set profile=true"
SCHEDULED_ON=" on $own" scheduler "$own"
as_root
echo finished
