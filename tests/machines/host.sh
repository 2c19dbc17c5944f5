#!/bin/sh
# A machine that only waits to be measured through ssh.
modprobe -a virtio_pci virtio_net
until ip link set eth0 up 2>/dev/null; do sleep 1; done
ip address add 10.0.2.15/24 dev eth0
mkdir -p /root/.ssh /etc/dropbear && cp /mnt/key.pub /root/.ssh/authorized_keys && chmod -R go= /root
dropbear -R -s -p 10.0.2.15:22
until [ -e /tmp/done ]; do sleep 1; done
echo finished
