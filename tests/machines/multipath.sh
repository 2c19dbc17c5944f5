#!/bin/sh
# An NVMe namespace with two paths and sectors of 4 KiB.
# shellcheck source=checks.sh
. /mnt/checks.sh

head=$(disk both)
work_on "/dev/$head"
paths=$(cd /sys/block && echo "${head%n1}"c?n1)

says 'the facts name both paths' 0 "$head.* on .nvme.c.n1.*nvme.c.n1" 'abperf facts'
# shellcheck disable=SC2086
SCHEDULED_ON=' on nvme.c.n1 and' scheduler $paths
as_root
writes="abperf run fileio --set size=4m --set mode=randwrite $BRIEF --format json"
says 'writes are counted' 0 '"settle bytes"' "$writes"
flushes="abperf time true 'dd if=/dev/zero of=file bs=4k count=50 oflag=direct' --metric 'device writes' --rounds 3"
says 'the paths give the counters' 0 ' 5[0-9]\.[0-9] ' "$flushes --set tool=false --set profile=false"
says 'watch block' 0 "${head%n1}c" "abperf watch block --device $head -- dd if=/dev/zero of=file bs=4k count=9 oflag=direct"
echo finished
