"""Boots emulated machines of the kinds that users have, and runs abperf's checks on each. It needs root and x86-64.

Each machine is a script in this directory, which builds its storage and then runs the checks of `checks.sh`.
"""

import argparse
import re
import shlex
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from roots import HERE, ROOTS, WORK, binary, disk_of, kernel, root

import host

PATIENCE = 1500
BOARDS = {
    # Without RDRAND, a static program can wait for ever for an idle machine's first random numbers.
    "amd64": "qemu-system-x86_64 -cpu Nehalem,+rdrand",
    "arm64": "qemu-system-aarch64 -machine virt,gic-version=max,virtualization=on -cpu cortex-a72",
}
CONSOLES = {"amd64": "ttyS0", "arm64": "ttyAMA0"}


def nvme(number: int, more: str = "") -> str:
    return f"-device nvme,serial=disk{number},drive=disk{number}{more}"


@dataclass(frozen=True)
class Machine:
    script: str
    # The scratch disks are the drives disk1 and disk2.
    hardware: str = nvme(1)
    root: str = "amd64"
    suite: str = "bookworm"
    cpus: int = 1
    has_systemd: bool = False
    # Whether the checks come from this machine, through ssh.
    is_host: bool = False

    @property
    def architecture(self) -> str:
        return ROOTS[self.root][0]


MULTIPATH = (
    "-device nvme-subsys,id=both,nqn=both "
    "-device nvme,serial=both,subsys=both,id=one -device nvme,serial=both,subsys=both "
    "-device nvme-ns,drive=disk1,bus=one,nsid=1,shared=on,logical_block_size=4096,physical_block_size=4096"
)
TWO_NODES = (
    "-machine q35 -object memory-backend-ram,id=m0,size=1G -object memory-backend-ram,id=m1,size=1G "
    "-numa node,nodeid=0,cpus=0-31,memdev=m0 -numa node,nodeid=1,cpus=32-63,memdev=m1 "
    "-device pxb-pcie,id=far,bus_nr=64,numa_node=1 -device pcie-root-port,id=bridge,bus=far,chassis=1 "
    + nvme(1, ",bus=bridge")
)
MACHINES = {
    "systemd": Machine("systemd.sh", has_systemd=True),
    "stack": Machine("stack.sh", f"{nvme(1)} {nvme(2)}"),
    "multipath": Machine("multipath.sh", MULTIPATH, root="small"),
    "btrfs": Machine("btrfs.sh", f"{nvme(1)} {nvme(2)}"),
    "nfs": Machine("nfs.sh"),
    "container": Machine("container.sh"),
    "numa": Machine("numa.sh", TWO_NODES, cpus=64),
    "arm64": Machine("arm64.sh", root="arm64"),
    "host": Machine("host.sh", root="arm64", is_host=True),
    "oldest": Machine("plain.sh", suite="bullseye"),
}


def boot(name: str, programs: dict[str, Path]) -> bool:
    machine = MACHINES[name]
    system, program = root(machine.root), programs[machine.architecture]
    dir = WORK / "runs" / name
    shutil.rmtree(dir, ignore_errors=True)
    shutil.copytree(HERE, dir / "files")
    shutil.copytree(HERE.parent.parent / "examples", dir / "files/examples")
    shutil.copy(program, dir / "files/abperf")
    release = kernel(machine.architecture, machine.suite)
    subprocess.run(["cp", "-al", release / "lib/modules", dir / "files/modules"], check=True)
    image = next(release.glob("boot/vmlinuz-*"))
    shutil.copy(image, dir / "files")
    network = host.prepare(dir) if machine.is_host else []
    drives = {"root": f"{system.disk},snapshot=on", "files": disk_of(dir / "files", dir / "files.img", "1G")}
    for scratch in re.findall(r"drive=(disk\d)", machine.hardware):
        subprocess.run(["truncate", "--size=2G", dir / scratch], check=True)
        drives[scratch] = dir / scratch
    # Only the root has a partition table, since the kernel numbers its disks in the order in which they answer.
    start = "systemd.unit=checks.target" if machine.has_systemd else "init=/start"
    flags = f"console={CONSOLES[machine.architecture]} quiet panic=-1 no_timer_check cryptomgr.notests rw rootwait"
    command = [
        # With a thread for each, many emulated CPUs would spin for each other on this machine's few.
        *shlex.split(f"{BOARDS[machine.architecture]} -accel tcg,thread=single -smp {machine.cpus} -m 2G"),
        *shlex.split("-nodefaults -nic none -display none -no-reboot -serial stdio"),
        *(
            word
            for id, file in drives.items()
            for word in ("-drive", f"if=none,id={id},format=raw,cache=unsafe,file={file}")
        ),
        *shlex.split(f"-device nvme,serial=root,drive=root -device nvme,serial=files,drive=files {machine.hardware}"),
        *network,
        *("-kernel", str(image), "-append", f"{flags} root=PARTUUID={system.id} {start} machine={machine.script}"),
    ]
    began = time.monotonic()
    (WORK / f"{name}.log").write_text("")
    with (WORK / f"{name}.log").open("a") as log:
        qemu = subprocess.Popen(["timeout", str(PATIENCE), *command], stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        if machine.is_host:
            print(host.check(dir, programs["amd64"], program, qemu), file=log, flush=True)
        qemu.wait()
    shutil.rmtree(dir)
    lines = (WORK / f"{name}.log").read_text(errors="replace").splitlines()
    failed = [line for line in lines if line.startswith("FAILED ")] + ([] if "finished" in lines else ["UNFINISHED"])
    passed = sum(line.startswith("passed ") for line in lines)
    print(f"{name}: {passed} checks passed in {time.monotonic() - began:.0f} s", *failed, sep="\n  ", flush=True)
    return passed > 0 and not failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {', '.join(MACHINES)}")
    parser.add_argument("--jobs", type=int, default=2, help="how many machines run at a time")
    for architecture in BOARDS:
        parser.add_argument(
            f"--{architecture}", type=Path, metavar="FILE", help="a binary to test, in place of a new build"
        )
    arguments = parser.parse_args()
    names = arguments.names or list(MACHINES)
    for name in set(names) - set(MACHINES):
        parser.error(f"there is no machine named {name}")
    architectures = {MACHINES[name].architecture for name in names}
    programs = {own: getattr(arguments, own) or binary(own) for own in architectures | {"amd64"}}
    for name in names:
        root(MACHINES[name].root)
        kernel(MACHINES[name].architecture, MACHINES[name].suite)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(lambda name: boot(name, programs), names))
    print(f"The consoles are in {WORK}.")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
