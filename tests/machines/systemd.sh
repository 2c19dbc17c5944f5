#!/bin/sh
# Debian under systemd: as root in a service, and as an ordinary user in a session.
# shellcheck source=checks.sh
. /mnt/checks.sh

case ${1-} in
session)
    readme
    own_settings
    says 'a sysctl is refused' 2 'needs root' 'abperf time true --set sysctl.vm.swappiness=7'
    says 'a limit in a session gets advice' 2 'systemd-run --user --scope' 'abperf time true --set cgroup.memory.max=1g'
    exec systemd-run --quiet --user --scope -p Delegate=yes sh /mnt/systemd.sh scope
    ;;
scope)
    limits
    says 'a controller that is not delegated' 2 'Delegate=io' 'abperf time true --set cgroup.io.max=wbps=1m'
    killed '--set cgroup.memory.max=1g --set cgroup.cpu.weight=50'
    exit
    ;;
esac

work_on "/dev/$(disk disk1)"
scheduler "$(disk disk1)"
holds knob./sys/kernel/debug/sched/preempt=full "grep -qF '(full)' /sys/kernel/debug/sched/preempt"
as_root
useradd --create-home --home-dir /work/user user
rm -f /run/nologin
runuser --login user --command "PATH=$PATH exec sh /mnt/systemd.sh session"
echo finished
