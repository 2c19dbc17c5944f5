"""Measures on an arm64 machine through ssh, with ABPERF_BINARY. The machine's only way out is a port on loopback."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path


def prepare(dir: Path) -> list[str]:
    """Makes a key and an `ssh` that uses it. Returns QEMU's arguments for the network."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", dir / "key"], check=True)
    shutil.copy(dir / "key.pub", dir / "files")
    options = f"-o HostName=127.0.0.1 -o UserKnownHostsFile={dir}/known -o StrictHostKeyChecking=accept-new"
    (dir / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F none -i {dir}/key -p {port} {options} "$@"\n')
    (dir / "ssh").chmod(0o755)
    return [
        "-netdev",
        f"user,id=only,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22",
        "-device",
        "virtio-net-pci,netdev=only,romfile=",
    ]


def check(dir: Path, own: Path, other: Path, qemu: "subprocess.Popen[bytes]") -> str:
    """Returns lines like those of `checks.sh`. `own` is this machine's abperf, and `other` is the host's."""
    variables = os.environ | {"PATH": f"{dir}:{os.environ['PATH']}"}

    def run(*command: str | Path, binary: str = "") -> str:
        environment = variables | {"ABPERF_BINARY": binary}
        return subprocess.run(
            command, cwd=dir, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
        ).stdout

    while qemu.poll() is None and "aarch64" not in run("timeout", "20", dir / "ssh", "root@far", "uname -m"):
        time.sleep(2)
    keys = ["--set=host=root@far", "--set=sysctl.vm.swappiness=7", "--rounds=1"]
    measure = [str(own.resolve()), "time", "uname -m | grep aarch64 && grep -x 7 /proc/sys/vm/swappiness", *keys]
    results = [
        ("without ABPERF_BINARY", "name a static build in ABPERF_BINARY", run(*measure)),
        ("with ABPERF_BINARY", "sysctl.vm.swappiness: 7", run(*measure, binary=str(other.resolve()))),
        ("the host is as it was", "60", run(dir / "ssh", "root@far", "cat /proc/sys/vm/swappiness; touch /tmp/done")),
    ]
    return "\n".join(f"passed {name}" if text in said else f"FAILED {name}\n{said}" for name, text, said in results)
