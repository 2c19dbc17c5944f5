# shellcheck shell=sh
# What every machine must do. A setting is checked by the measured command itself, which reads it its own way.

ONCE='--rounds 1 --set trial=1ms --set profile=false'
BRIEF='--rounds 2 --set trial=50ms --set warmup=10ms --set steady=false --set profile=false'
export ABPERF_STATE_DIR="$HOME/state"

# check NAME SCRIPT: the script must succeed.
check() {
    if said=$(sh -ec "$2" 2>&1); then echo "passed $1"; else printf 'FAILED %s\n%s\n' "$1" "$said"; fi
}

# says NAME STATUS TEXT SCRIPT: the script must end with the status, and print the text.
says() {
    said=$(sh -c "$4" 2>&1)
    if [ $? = "$2" ] && echo "$said" | tr -s ' \n' ' ' | grep -q -- "$3"; then
        echo "passed $1"
    else
        printf 'FAILED %s\n%s\n' "$1" "$said"
    fi
}

# holds KEY=VALUE COMMAND [PROOF]: the command succeeds under the setting, and abperf says that it proved it.
holds() {
    printf '%s\n' "$2" >/tmp/"holds-$(id -u)"
    proof=$(echo "${3:-${1%%=*}}" | sed 's/=/: /')
    says "$1" 0 "Proved.*$proof" "abperf time 'sh /tmp/holds-$(id -u)' --set '$1' $ONCE --all"
}

# The name of the first namespace of the NVMe controller with this serial number.
disk() {
    for _ in 1 2 3 4 5 6 7 8 9 10; do
        for own in /sys/block/nvme?n1; do
            if grep -qx "$1 *" "$own/device/serial"; then echo "${own##*/}" && return; fi
        done
        sleep 1
    done
}

# Makes ext4 on a device, and works there from now on.
work_on() {
    mkdir -p /work && mkfs.ext4 -q -E lazy_itable_init=0 "$1" && mount "$1" /work && cd /work || exit
}

readme() {
    says 'the first command of the README' 0 'operations/s' "abperf run metadata -a dir=/dev/shm -b dir=. $BRIEF"
    says 'abperf time' 0 'is worse' "abperf time 'sleep 0.01' 'sleep 1' --rounds 6 --set profile=false"
    says 'a database' 0 'queries/s' "abperf run oltp --set rows=100 --set tests=point-query $BRIEF"
}

own_settings() {
    # shellcheck disable=SC2016
    holds env.MODE=x '[ $(printenv MODE) = x ]'
    holds cpus=0 'grep -qx "Cpus_allowed_list:.0" /proc/self/status'
}

limits() {
    # shellcheck disable=SC2016
    own='cd /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)'
    echo "set -e; $own; grep -qx 209715200 memory.max; grep -qx '90000 100000' cpu.max; grep -qx 99 pids.max" >limits
    keys="--set cgroup.memory.max=200m --set 'cgroup.cpu.max=90000 100000' --set cgroup.pids.max=99"
    before=$(cgroups)
    says 'three controllers in one cgroup' 0 Proved "abperf time 'sh limits' $keys $ONCE --all"
    check 'the cgroups are as they were' "[ '$(cgroups)' = '$before' ]"
}

cgroups() {
    cat /proc/self/cgroup
    find /sys/fs/cgroup -name 'abperf*'
    dir=/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)
    cat /sys/fs/cgroup/cgroup.subtree_control "$dir/cgroup.subtree_control" "$dir/../cgroup.subtree_control" 2>/dev/null
}

# A megabyte of direct writes takes two seconds under the limit.
io_limit() {
    # shellcheck disable=SC2016
    holds cgroup.io.max=wbps=512k 'began=$(date +%s%N); dd if=/dev/zero of=file bs=64k count=16 oflag=direct
        [ $(($(date +%s%N) - began)) -gt 1500000000 ]'
}

system_settings() {
    holds sysctl.vm.swappiness=7 'grep -qx 7 /proc/sys/vm/swappiness'
    huge=/sys/kernel/mm/transparent_hugepage/enabled
    holds knob.$huge=never "grep -qF '[never]' $huge"
    modprobe loop
    # shellcheck disable=SC2016
    echo 'grep " $ABPERF_DIR " /proc/mounts | grep -q "ext4.*nobarrier"' >mounted
    keys='--set fs=ext4 --set capacity=32m --set mount=nobarrier'
    says 'a scratch filesystem' 0 'Proved.*nobarrier' "abperf time 'sh $PWD/mounted' $keys $ONCE --all"
}

# scheduler DISK...: the scheduler of dir is that of these disks.
scheduler() {
    modprobe kyber-iosched
    test=true
    for own; do test="$test && grep -qF '[kyber]' /sys/block/$own/queue/scheduler"; done
    holds queue.scheduler=kyber "$test" "queue.scheduler=kyber${SCHEDULED_ON-}"
}

direct_and_cold() {
    keys="--set size=4m --set mode=randread $BRIEF --all"
    says 'direct reads' 0 "${DIRECT_PROOF:-of direct I/O reached the device}" "abperf run fileio --set direct=true $keys"
    says 'cold reads' 0 "cold reads came from storage${COLD_PROOF-}" "abperf run fileio --set cold=true $keys"
}

state() {
    cgroups
    cat /proc/sys/vm/swappiness /sys/block/*/queue/scheduler /sys/block/*/queue/read_ahead_kb 2>/dev/null
    ls -d abperf-scratch* 2>/dev/null
}

# killed KEYS: a run with these keys is killed while it measures, and must leave nothing changed.
killed() {
    before=$(state)
    rm -f began
    sh -c "exec abperf time 'touch began; sleep 100' $1" >/dev/null 2>&1 &
    tries=0
    until [ -e began ] || [ $((tries += 1)) -gt 300 ]; do sleep 0.2; done
    during=$(state)
    kill -9 $!
    tries=0
    until [ "$(state)" = "$before" ] || [ $((tries += 1)) -gt 50 ]; do sleep 0.2; done
    if [ -e began ] && [ "$during" != "$before" ] && [ "$(state)" = "$before" ]; then
        echo 'passed a kill'
    else
        printf 'FAILED a kill\n%s\n--\n%s\n' "$before" "$(state)"
    fi
}

# What root must be able to do in a directory on a block device.
as_root() {
    readme
    own_settings
    system_settings
    limits
    io_limit
    direct_and_cold
    killed '--set sysctl.vm.swappiness=3 --set cgroup.memory.max=1g --set queue.scheduler=kyber'
}
