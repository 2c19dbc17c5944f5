#!/bin/sh
# LVM over dm-crypt over a mirror of two disks.
# shellcheck source=checks.sh
. /mnt/checks.sh

one=$(disk disk1) other=$(disk disk2)
modprobe -a raid1 dm-crypt xts ecb
mdadm --create /dev/md0 --quiet --run --level=1 --assume-clean --raid-devices=2 "/dev/$one" "/dev/$other"
export DM_DISABLE_UDEV=1
echo key | cryptsetup open --type plain --cipher aes-xts-plain64 --hash sha256 /dev/md0 secret
vgcreate --quiet group /dev/mapper/secret
for name in work spare; do lvcreate --quiet --zero n --size 600m --name $name group; done
work_on /dev/mapper/group-work

says 'the facts name every layer' 0 "(LVM) on dm-0 (dm-crypt) on md0 (raid1) on .nvme" 'abperf facts'
SCHEDULED_ON=' on nvme.n1 and nvme.n1' scheduler "$one" "$other"
holds queue.read_ahead_kb=64 'grep -qx 64 /sys/block/dm-1/queue/read_ahead_kb' 'queue.read_ahead_kb=64 on dm-1'
holds numa=device 'grep -q bind:0 /proc/self/numa_maps' numa=0
as_root
says 'watch block' 0 "$other" 'abperf watch block --device dm-1 -- dd if=/dev/zero of=file bs=4k count=9 oflag=direct'

spare="abperf time true --set fs=ext4 --set device=/dev/mapper/group-spare --destroy /dev/mapper/group-spare $ONCE"
check 'a volume that is given up' "$spare"
says "its disks' write cache" 2 "lose other people's data" "$spare --set 'queue.write_cache=write through'"
for held in "/dev/$one" /dev/md0 /dev/mapper/secret; do
    says "$held under a volume" 2 'left alone' "abperf time true --set fs=ext4 --set device=$held --destroy $held"
done
echo finished
