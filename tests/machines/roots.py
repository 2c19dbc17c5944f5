"""Builds what the machines boot from, with this machine's Debian mirror, and keeps it under target/machines."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parent.parent
WORK = PROJECT / "target/machines"
TRIPLES = {"amd64": "x86_64-unknown-linux-gnu", "arm64": "aarch64-unknown-linux-gnu"}
COMMON = "coreutils dash e2fsprogs findutils grep gzip iproute2 kmod libc-bin libgcc-s1 mount procps sed util-linux"
STORAGE = "btrfs-progs cryptsetup-bin lvm2 mdadm nfs-kernel-server"
# Each root has an architecture, a way to be made, and its packages. One that is only unpacked is ready in seconds.
ROOTS = {
    "amd64": ("amd64", "apt", f"{COMMON} {STORAGE} dbus-user-session libpam-systemd systemd-sysv udev"),
    "small": ("amd64", "extract", f"{COMMON} base-files bash"),
    "arm64": ("arm64", "extract", f"{COMMON} base-files bash dropbear-bin qemu-system-arm"),
}
DISK_ID = "0ab9e4f0"


@dataclass(frozen=True)
class Root:
    disk: Path
    id: str = f"{DISK_ID}-01"


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def bootstrap(architecture: str, suite: str, variant: str, packages: str, tree: Path, *more: str) -> None:
    """Unpacks or installs packages in `tree`. Those of another architecture can only be unpacked."""
    sites = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian").split()
    shutil.rmtree(tree, ignore_errors=True)
    tree.parent.mkdir(parents=True, exist_ok=True)
    options = [f"--architectures={architecture}", f"--variant={variant}", f"--include={packages}", *more]
    proxies = [f"--aptopt={line}" for line in run("apt-config", "dump", "Acquire").splitlines() if "::Proxy" in line]
    run("mmdebstrap", "--quiet", *options, *proxies, suite, tree, sites[0])


def disk_of(tree: Path, image: Path, size: str, *more: str) -> Path:
    run("mkfs.ext4", "-q", "-F", "-L", tree.name, "-d", tree, *more, image, size)
    return image


def kernel(architecture: str, suite: str) -> Path:
    """The directory in which a suite's kernel for clouds is unpacked."""
    tree = WORK / f"kernel-{suite}-{architecture}"
    if not tree.exists():
        partial = tree.with_suffix(".partial")
        bootstrap(architecture, suite, "extract", f"linux-image-cloud-{architecture}", partial)
        run("depmod", "--basedir", partial, next(partial.glob("lib/modules/*")).name)
        partial.rename(tree)
    return tree


def root(kind: str) -> Root:
    """A disk with Debian 12 on it. It is built again once this file, or the script that it starts, has changed."""
    disk = WORK / f"root-{kind}.img"
    if disk.exists() and all(disk.stat().st_mtime > (HERE / name).stat().st_mtime for name in ["roots.py", "start"]):
        return Root(disk)
    tree = WORK / "root"
    architecture, variant, packages = ROOTS[kind]
    bootstrap(architecture, "bookworm", variant, packages, tree)
    shutil.copy(HERE / "start", tree)
    for name in ["proc", "sys", "dev", "run", "tmp", "root", "mnt", "lib/modules", "etc/systemd/system"]:
        (tree / name).mkdir(parents=True, exist_ok=True)
    if not (tree / "etc/passwd").exists():
        (tree / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    units = tree / "etc/systemd/system"
    (units / "checks.target").write_text("[Unit]\nRequires=basic.target dbus.service checks.service\n")
    (units / "checks.service").write_text(
        "[Unit]\nAfter=dbus.service\n[Service]\nExecStart=/start\nStandardOutput=tty\nTTYPath=/dev/console\n"
    )
    partial = disk.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    run("truncate", "--size=3G", partial)
    table = f"label: dos\nlabel-id: 0x{DISK_ID}\nstart=2048\n"
    subprocess.run(["sfdisk", "--quiet", partial], input=table, text=True, check=True)
    disk_of(tree, partial, "2900M", "-E", "offset=1048576")
    shutil.rmtree(tree)
    return Root(partial.rename(disk))


def binary(architecture: str) -> Path:
    """A static release build, made as the manual says."""
    triple = TRIPLES[architecture]
    variables = os.environ | {"CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER": "aarch64-linux-gnu-gcc"}
    command = f"cargo rustc --release --bin abperf --target {triple} -- -C target-feature=+crt-static"
    subprocess.run(command.split(), check=True, cwd=PROJECT, env=variables)
    return PROJECT / "target" / triple / "release/abperf"
