"""Whether the report names a cause that was planted, and what saying why costs. It needs root."""

import re
import shlex
import time
from typing import NamedTuple

from tools import ABPERF, MEMORY, ROOT, abperf, output, scratch


class Case(NamedTuple):
    arguments: str
    # A counter or a function that names the mechanism itself, and the counters that it is bound to move too.
    cause: str
    effects: str


DEVICE = "--set fs=ext4 --set size=16m --set direct=true"
WRITING = r"device (bytes )?writ|I/O (wait|pressure)|time off|system CPU"
READING = r"device (bytes )?read|bytes read from|I/O (wait|pressure)|time off|system CPU"
QUEUED = r"time off the CPU"
CASES = {
    "added fsync": Case(f"fileio {DEVICE} --set mode=randwrite -b fsync=5", r"flush|fsync|sync_file", WRITING),
    "smaller block": Case(f"fileio --set dir={MEMORY} --vary block=64k,1k", r"^operations$|read calls", r"CPU$"),
    "slow function": Case(
        "command -a 'cmd={0} function 0' -b 'cmd={0} function 5000000'", r"slow_function", r"^(user )?CPU$"
    ),
    "contended lock": Case(
        "command -a 'cmd={0} lock 0' -b 'cmd={0} lock 1'",
        r"futex|mutex|lll_lock",
        r"^voluntary|time off|^(system )?CPU$",
    ),
    "CPU hog": Case(
        "command --set 'cmd={0} none 0' --set cpus=0 -b 'setup=taskset -c 0 sha1sum /dev/zero &'",
        r"run-queue wait|other tasks' CPU|CPU pressure|involuntary",
        QUEUED,
    ),
    "no barriers": Case(f"fileio {DEVICE} --set mode=randwrite --set fsync=1 -b mount=nobarrier", r"flush", WRITING),
    "small buffer pool": Case(
        "oltp --set server=mariadb --set tests=point-query --set rows=200000 -b cache=8m",
        r"Innodb_buffer_pool_reads",
        READING + r"|server .*CPU|server read calls",
    ),
    "allocator": Case(
        "command --set 'cmd={0} allocate 500000' -b preload=libjemalloc.so.2", r"malloc|free", r"^(user )?CPU$"
    ),
    "page faults": Case("command -a 'cmd={0} faults 0' -b 'cmd={0} faults 8000'", r"fault", r"^(system )?CPU$"),
    "throttled cgroup": Case("syscall --set tests=null -b 'cgroup.cpu.max=5000 10000'", r"throttl", QUEUED),
    "past the page cache": Case(
        "fileio --set fs=ext4 --set size=16m --set mode=randread -b direct=true", r"device (bytes )?read", READING
    ),
}


def planted() -> None:
    """Is the planted cause among the first three clues or functions, and how many clues are false?"""
    found, false, indirect = 0, 0, 0
    with scratch(".") as directory:
        output(["cc", "-O1", "-pthread", "-o", directory / "planted", ROOT / "bench/planted.c"])
        for name, case in CASES.items():
            result = abperf(*shlex.split(case.arguments.format(directory / "planted")))
            first = result.report["comparisons"][0]
            clues = [clue["counter"] for clue in first["clues"]]
            functions = [function["symbol"] for function in first["profile"]]
            is_found = any(re.search(case.cause, own) for own in clues[:3] + functions[:3])
            others = [clue for clue in clues if not re.search(case.cause, clue)]
            wrong = [clue for clue in others if not re.search(case.effects, clue)]
            found, false, indirect = found + is_found, false + len(wrong), indirect + len(others) - len(wrong)
            share = result.cell["profile_seconds"] / result.seconds
            print(
                f"{name}: {first['verdict']} {first['ratio']:.2f}, {'found' if is_found else 'MISSED'}; false: {wrong}"
            )
            print(f"  {clues} {functions[:3]}; {share:.0%} of {result.seconds:.1f} s in the profile")
    print(f"found {found} of {len(CASES)}; {false} false clues, and {indirect} that are effects of the cause")


def recording(repeats: int = 40) -> None:
    """The rate with counters over the rate without, by abperf itself."""
    for arguments, rounds in [
        (f"fileio --set dir={MEMORY}", repeats * 4),
        ("syscall --set tests=pipe", repeats * 4),
        (f"fileio --set dir={MEMORY} --set size=1m --set slice=false --set trial=10ms --set warmup=2ms", repeats * 20),
        ("oltp --set server=mariadb --set tests=point-query --set rows=10000", repeats // 2),
    ]:
        result = abperf(
            *arguments.split(), "-a", "counters=false", "-b", "name=on", "--set=profile=false", f"--rounds={rounds}"
        )
        print(f"{arguments}: {result.ratio}")


def page() -> None:
    """How long Chromium takes to open a report of 500 cells, beyond its time for an empty page."""
    with scratch(".") as directory:
        sizes = ",".join(f"{size}k" for size in range(100, 600, 4))
        sweeps = f"--sweep=size={sizes} --sweep=mode=read,write,randread,randwrite --vary=block=4k,1k --rounds=10"
        brief = f"--set=dir={MEMORY} --set=trial=1ms --set=warmup=0s --set=slice=false --set=profile=false"
        report = output(
            [ABPERF, "run", "fileio", *f"{sweeps} {brief} --format=html".split(), "-o", directory / "results"]
        )
        (directory / "report.html").write_text(report)
        (directory / "empty.html").write_text("")

        def seconds(name: str) -> float:
            flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --disable-component-update"
            started = time.monotonic()
            places = [f"--user-data-dir={directory}/profile", f"--screenshot={directory}/shot.png"]
            output(["chromium", *flags.split(), *places, f"file://{directory}/{name}.html"])
            return time.monotonic() - started

        times = [(seconds("report"), seconds("empty")) for _ in range(5)]
        whole, empty = (sorted(own)[2] for own in zip(*times, strict=True))
        print(f"{len(report) / 2**20:.1f} MiB; {whole - empty:.2f} s ({whole:.2f} s with the browser's own start)")
