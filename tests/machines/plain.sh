#!/bin/sh
# ext4 on one disk.
# shellcheck source=checks.sh
. /mnt/checks.sh

uname -r
work_on "/dev/$(disk disk1)"
scheduler "$(disk disk1)"
as_root
echo finished
