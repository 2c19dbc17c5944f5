"""Guests and bisection."""

import json
import random
import shutil
import sqlite3
import statistics
import subprocess
import time
from pathlib import Path

from tools import ABPERF, ROOT, hog, interleave, output, scratch

COMMITS = 64
# `planted function N` does 20,000,000 steps and then N more.
LOSS = 1_000_000
# The mean nanoseconds of so many runs that a search takes about as long as abperf's.
TIMED = """runs=150; start=$(date +%s%N); for run in $(seq $runs); do {program} function $(cat amount); done
mean=$((($(date +%s%N) - start) / runs))"""


def guest(repeats: int = 6) -> None:
    """The time of a guest's round beyond its workload and a bare boot to a first process that does nothing."""
    kernel = next((ROOT / "target/guest/boot").glob("vmlinuz-*"))
    with scratch(".") as directory:
        (directory / "init.c").write_text("#include <sys/reboot.h>\nint main(void) { return reboot(RB_AUTOBOOT); }\n")
        output(["cc", "-static", "-o", directory / "init", directory / "init.c"])
        output(["sh", "-c", 'cd "$0"; echo init | cpio -o -H newc >initramfs; truncate -s 1g disk', directory])
        machine = "-accel tcg -cpu Nehalem -smp 2 -m 2048 -nodefaults -nic none -display none -no-reboot"
        lines = "-serial null -serial null -device nvme,serial=1,drive=disk"
        files = (
            f"-drive if=none,id=disk,format=raw,file={directory}/disk -kernel {kernel} -initrd {directory}/initramfs"
        )

        def bare() -> float:
            started = time.monotonic()
            output(["qemu-system-x86_64", *f"{machine} {lines} {files}".split(), "-append", "console=ttyS0 quiet"])
            return time.monotonic() - started

        def whole() -> float:
            results = directory / f"{time.time_ns()}"
            keys = [f"kernel={kernel}", "accel=tcg", "vcpus=2", "tests=null", "trial=10ms", "warmup=0s"]
            output([ABPERF, "run", "syscall", *(f"--set={key}" for key in keys), "--rounds=2", "-o", results])
            # The first round uses the boot that checked the plan.
            return float(sqlite3.connect(results).execute("SELECT seconds FROM round WHERE number = 2").fetchone()[0])

        times = interleave({"bare": bare, "round": whole}, repeats)
    boot, round_ = statistics.median(times["bare"]), statistics.median(times["round"]) - 0.01
    print(f"{round_ - boot:.2f} s of abperf's own, under emulation ({round_:.2f} s, of which {boot:.2f} s is the boot)")


def history(repository: Path, culprit: int) -> list[str]:
    git = ["git", "-C", str(repository), "-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    repository.mkdir()
    output([*git, "init", "--quiet"])
    for number in range(COMMITS + 1):
        (repository / "amount").write_text(f"{LOSS if number >= culprit else 0}\n")
        output([*git, "add", "amount"])
        output([*git, "commit", "--quiet", "--allow-empty", f"--message=change {number}"])
    return output([*git, "rev-list", "--reverse", "HEAD"]).split()


def by_threshold(repository: Path, ids: list[str], program: Path) -> str:
    """`git bisect run` against a threshold halfway between the two ends, which are timed in the same way."""
    timed = TIMED.format(program=program)
    at = f'cd "$0"; git checkout --quiet "$1"; {timed}; echo $mean'
    threshold = sum(int(output(["sh", "-c", at, repository, end])) for end in (ids[0], ids[-1])) // 2
    output(["git", "-C", repository, "bisect", "start", ids[-1], ids[0]])
    output(["git", "-C", repository, "bisect", "run", "sh", "-c", f"{timed}; test $mean -lt {threshold}"])
    return output(["git", "-C", repository, "rev-parse", "refs/bisect/bad"]).strip()


def bisect(repeats: int = 20) -> None:
    """How often a 5% loss among 64 commits is found beside a bursty CPU hog, against `git bisect run`."""
    found, seconds = {"abperf": 0, "git": 0}, {"abperf": 0.0, "git": 0.0}
    with scratch(".") as directory, hog(True):
        program, repository = directory / "planted", directory / "repository"
        output(["cc", "-O1", "-pthread", "-o", program, ROOT / "bench/planted.c"])
        for attempt in range(repeats):
            culprit = random.randint(1, COMMITS)
            ids, started = history(repository, culprit), time.monotonic()
            flags = [f"--repo={repository}", f"--good={ids[0]}", f"--bad={ids[-1]}", f"-o{directory}/{attempt}"]
            command = [ABPERF, "bisect", "command", f"--set=cmd={program} function $(cat amount)", "--format=json"]
            report = json.loads(subprocess.run(command + flags, capture_output=True, check=False).stdout)
            middle = time.monotonic()
            answers = {"abperf": report["first_bad"], "git": by_threshold(repository, ids, program)}
            for name, took in [("abperf", middle - started), ("git", time.monotonic() - middle)]:
                found[name] += answers[name] == ids[culprit]
                seconds[name] += took
            print(f"  change {culprit}, in {middle - started:.0f} s: {report['answer']}")
            shutil.rmtree(repository)
    for name, count in found.items():
        print(f"{name} found it in {count} of {repeats}, in {seconds[name] / repeats:.0f} s a try")
