#!/bin/sh
# btrfs on two disks.
# shellcheck source=checks.sh
. /mnt/checks.sh

one=$(disk disk1) other=$(disk disk2)
modprobe btrfs
mkdir /work && mkfs.btrfs -q -d raid0 "/dev/$one" "/dev/$other" && mount -o "device=/dev/$other" "/dev/$one" /work && cd /work || exit

says 'the facts name both disks' 0 'nvme.n1.*; nvme.n1' 'abperf facts'
SCHEDULED_ON=' on nvme.n1 and nvme.n1' scheduler "$one" "$other"
holds queue.read_ahead_kb=64 'grep -qx 64 /sys/class/bdi/btrfs-*/read_ahead_kb' 'queue.read_ahead_kb=64 in btrfs itself'
readme
own_settings
system_settings
limits
direct_and_cold
says 'direct writes' 0 'btrfs may buffer' "abperf run fileio --set size=4m --set mode=write --set direct=true $BRIEF --all"
says 'its second disk' 2 'left alone' "abperf time true --set fs=ext4 --set device=/dev/$other --destroy /dev/$other"
killed '--set sysctl.vm.swappiness=3 --set cgroup.memory.max=1g --set queue.scheduler=kyber'
echo finished
