"""How fast abperf's workloads run, how soon it knows, and what it takes to run it."""

import contextlib
import json
import os
import random
import shutil
import sqlite3
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tools import (
    ABPERF,
    MEMORY,
    ROOT,
    abperf,
    abperf_rate,
    fio_rate,
    hog,
    interleave,
    md_workbench_rate,
    output,
    paired,
    scratch,
    settings,
)


def precision(repeats: int = 4) -> None:
    """The time to an interval of a given width, against alternated one-second fio runs."""
    for noisy in (False, True):
        # An interval narrows with the square root of the time, so time x width^2 is a method's cost.
        costs: dict[str, list[float]] = {"fio": [], "abperf": []}
        with scratch(MEMORY) as directory, hog(noisy):
            fio = partial(fio_rate, directory / "data", "ioengine=psync")
            fio()
            for _ in range(repeats):
                started = time.monotonic()
                runs = interleave({"a": fio, "b": fio}, 12)
                costs["fio"].append((time.monotonic() - started) * paired(runs["a"], runs["b"]).half_width ** 2)
                ours = abperf("fileio", f"--set=dir={directory}", "--vary=block=4k,4k", "--time=10s")
                costs["abperf"].append(ours.seconds * ours.ratio.half_width**2)
        mean = {name: statistics.fmean(values) for name, values in costs.items()}
        widths = ", ".join(f"{name} ±{(cost / 10) ** 0.5:.2%}" for name, cost in mean.items())
        print(f"{'beside a hog' if noisy else 'quiet'}: {mean['fio'] / mean['abperf']:.0f}x sooner; in 10 s {widths}")


def show(title: str, rates: dict[str, list[float]]) -> None:
    for peer in list(rates)[1:]:
        ours, theirs = statistics.fmean(rates["abperf"]), statistics.fmean(rates[peer])
        print(f"{title}: {paired(rates[peer], rates['abperf'])} x {peer} ({ours:,.0f} and {theirs:,.0f} a second)")


def psync(repeats: int = 12) -> None:
    """fileio on tmpfs against fio and a bare loop."""
    with scratch(MEMORY) as directory, scratch(".") as build:
        output(["cc", "-O2", "-o", build / "bare", ROOT / "bench/bare.c"])
        fio = partial(fio_rate, directory / "data", "ioengine=psync")
        fio()
        contenders: dict[str, Callable[[], float]] = {
            "abperf": lambda: abperf_rate("fileio", f"dir={directory}"),
            "fio": fio,
            "a bare loop": lambda: float(output([build / "bare", directory / "data", "1"])),
        }
        show("psync, tmpfs", interleave(contenders, repeats))


def queues(repeats: int = 8) -> None:
    """libaio and io_uring at depth 32 against fio, on tmpfs and with direct I/O to the disk."""
    for place, parent, direct in (("tmpfs", MEMORY, 0), ("direct", ".", 1)):
        for engine in ("libaio", "io_uring"):
            with scratch(parent) as directory:
                fio = partial(fio_rate, directory / "data", f"ioengine={engine} iodepth=32 direct={direct}")
                fio()
                ours = partial(abperf_rate, "fileio", f"dir={directory} engine={engine} depth=32 direct={direct}")
                show(f"{engine}, {place}", interleave({"abperf": ours, "fio": fio}, repeats))


def metadata(repeats: int = 8) -> None:
    """metadata on tmpfs against md-workbench, which must be on the PATH with mpirun."""
    program = shutil.which("md-workbench")
    if program is None:
        print("skipped: md-workbench, which comes with IOR, is not on the PATH")
        return
    for processes in (1, 2):
        with scratch(MEMORY) as directory:
            ours = partial(abperf_rate, "metadata", f"dir={directory} threads={processes}")
            theirs = partial(md_workbench_rate, program, directory, processes)
            show(f"metadata, processes={processes}", interleave({"abperf": ours, "md-workbench": theirs}, repeats))


def io500(repeats: int = 8) -> None:
    """io500 on tmpfs against ior and mdtest, which must be on the PATH with mpirun."""
    if shutil.which("ior") is None:
        print("skipped: ior is not on the PATH")
        return
    rates: dict[str, dict[str, list[float]]] = defaultdict(lambda: {"abperf": [], "the real one": []})

    def ours(directory: Path) -> None:
        keys = settings("--set", f"dir={directory} threads=2 size=512m files=30000 warmup=0")
        for cell in abperf("io500", *keys, "--rounds=1").report["cells"]:
            rates[cell["phase"]]["abperf"].append(cell["variants"][0]["metrics"][0]["mean"])

    def theirs(directory: Path) -> None:
        kinds = {
            "ior-easy": f"ior -F -C -e -k -G 1 -t 2m -b 512m -o {directory}/easy",
            "ior-hard": f"ior -C -e -k -G 1 -t 47008 -b 47008 -s 11421 -o {directory}/hard",
            "mdtest-easy": f"mdtest -F -u -L -N 1 -n 30000 -d {directory}/easy-files",
            "mdtest-hard": f"mdtest -F -w 3901 -e 3901 -G 1 -N 1 -n 30000 -d {directory}/hard-files",
        }
        steps = {"write": ("-w", "-C"), "read": ("-r", "-E"), "stat": ("", "-T"), "delete": ("", "-r")}
        # In IO-500's order, so that both hold the same data in memory at each phase.
        for phase in [phase for phase in list(rates) if phase not in ("find", "score")]:
            kind, step = phase.rsplit("-", 1)
            flags = f"{kinds[kind]} {steps[step][kind.startswith('mdtest')]}"
            (directory / "out").write_text(output(["mpirun", "--allow-run-as-root", "-np", "2", *flags.split()]))
            found = json.loads(output([ABPERF, "read", directory / "out", "--format=json"]))["measurements"]
            rates[phase]["the real one"].append(found[0]["value"])

    with scratch(MEMORY) as directory:
        ours(directory)
    for own in rates.values():
        own["abperf"].clear()
    for _ in range(repeats):
        for contender in random.sample([ours, theirs], 2):
            with scratch(MEMORY) as directory:
                contender(directory)
    for phase, own in sorted(rates.items()):
        if all(own.values()):
            show(phase, own)


def footprint(repeats: int = 20) -> None:
    """Start-up against fio's, and the runner's memory after 10,000 rounds."""

    def wall(*command: str) -> float:
        started = time.monotonic()
        output(command)
        return time.monotonic() - started

    def until_first_trial() -> float:
        with scratch(".") as directory:
            started = time.time()
            output([ABPERF, "run", *shortest, "--rounds=1", "-o", directory / "results"])
            with contextlib.closing(sqlite3.connect(directory / "results")) as results:
                return float(results.execute("SELECT min(started) FROM trial").fetchone()[0]) - started

    shortest = ["syscall", "--set=tests=null", "--set=trial=1us", "--set=warmup=0"]
    times = interleave(
        {
            "abperf --version": partial(wall, ABPERF, "--version"),
            "abperf run --dry-run": partial(wall, ABPERF, "run", "fileio", "--dry-run"),
            "abperf run, until its first trial starts": until_first_trial,
            "abperf run, one empty trial saved and reported": lambda: abperf(*shortest, "--rounds=1").seconds,
            "fio, one empty job": partial(wall, "fio", "--name=job", "--ioengine=null", "--size=4k"),
        },
        repeats,
    )
    for name, values in times.items():
        print(f"{name}: {statistics.median(values) * 1000:.1f} ms")

    with scratch(MEMORY) as directory:
        keys = [f"--set=dir={directory}", "--set=size=1m", "--set=trial=1ms", "--set=warmup=0", "--vary=block=4k,4k"]
        command = [ABPERF, "run", "fileio", *keys, "--rounds=10000", "-o", str(directory / "results")]
        runner = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        peak = ""
        # A child's own account of its peak would include this script's memory from before the exec.
        while runner.poll() is None:
            with open(f"/proc/{runner.pid}/status", encoding="ascii") as status:
                peak = next((line.split()[1] for line in status if line.startswith("VmHWM")), peak)
            time.sleep(0.005)
        size = os.path.getsize(directory / "results")
        print(
            f"10,000 rounds: status {runner.returncode}, peak {int(peak) / 1024:.0f} MiB, file {size / 2**20:.0f} MiB"
        )
