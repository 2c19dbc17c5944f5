#!/bin/sh
# arm64, with the probes, the profile and a guest of its own. The emulated CPU has a hypervisor's mode, so that is KVM's.
# shellcheck source=checks.sh
. /mnt/checks.sh

work_on "/dev/$(disk disk1)"
scheduler "$(disk disk1)"
as_root
says 'the system calls' 0 'pipe' "abperf run syscall $BRIEF"
says 'io_uring' 0 'reached depth 4' "abperf run fileio --set size=1m --set engine=io_uring --set depth=4 --set direct=true $BRIEF --all"
says 'a profile' 0 'asleep on a timer' "abperf time 'sleep 0.01' 'sleep 0.4' --rounds 5 --set profile=true"
says 'watch block' 0 nvme 'abperf watch block -- dd if=/dev/zero of=file bs=4k count=9 oflag=direct'
says 'watch irq' 0 timer 'abperf watch irq -- sleep 0.5'
# mv replaces a file with renameat. Its first try, with renameat2, fails and so counts as a lookup.
says 'watch io sees renameat' 0 '"renames":1' 'touch file other; abperf watch io --format json -- mv other file'
guest="abperf run syscall --set tests=null --set kernel=$(echo /mnt/vmlinuz-*) --set modules=/mnt/modules --set memory=512m"
says 'a guest' 3 'Proved.*mitigations=off.*with KVM' "$guest --vary cmdline=mitigations=off,pti=off --set timeout=4m --set disk=64m $ONCE --all"
echo finished
