"""Runs abperf and its peers, and works out intervals without abperf's help."""

import contextlib
import json
import math
import multiprocessing
import os
import random
import re
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scipy import stats

ROOT = Path(__file__).resolve().parent.parent
ABPERF = os.environ.get("ABPERF", str(ROOT / "target/release/abperf"))
MEMORY = "/dev/shm"


@dataclass(frozen=True)
class Ratio:
    """A ratio with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} [{self.low:.3f}, {self.high:.3f}]"

    @property
    def half_width(self) -> float:
        return math.log(self.high / self.low) / 2

    def holds(self, truth: float) -> bool:
        return self.low <= truth <= self.high


@dataclass(frozen=True)
class Experiment:
    report: Mapping[str, Any]
    seconds: float

    @property
    def ratio(self) -> Ratio:
        first = self.report["comparisons"][0]
        return Ratio(first["ratio"], first["low"], first["high"])

    @property
    def cell(self) -> Any:
        return self.report["cells"][0]

    @property
    def mean(self) -> float:
        return float(self.cell["variants"][0]["metrics"][0]["mean"])


def output(command: Sequence[str | Path]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


@contextlib.contextmanager
def scratch(parent: str | Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="abperf-bench-", dir=parent) as path:
        yield Path(path).resolve()


def settings(flag: str, keys: str) -> list[str]:
    """Turns `a=1 b=2` into a flag for each key."""
    return [word for key in keys.split() for word in (flag, key)]


def abperf(*arguments: str) -> Experiment:
    """One experiment, timed from outside, with its results file on the disk as a user's would be."""
    with scratch(".") as directory:
        started = time.monotonic()
        report = output([ABPERF, "run", *arguments, "--format=json", "-o", directory / "results"])
        return Experiment(json.loads(report), time.monotonic() - started)


def abperf_rate(workload: str, keys: str) -> float:
    return abperf(workload, "--rounds=1", *settings("--set", f"trial=1s {keys}")).mean


def fio_rate(file: Path, options: str) -> float:
    """One second of random 4 KiB reads. Like abperf, fio times every operation by default."""
    fixed = "name=job rw=randread bs=4k size=64m time_based runtime=1 norandommap output-format=json"
    text = output(["fio", f"--filename={file}", *(f"--{option}" for option in f"{fixed} {options}".split())])
    return float(json.loads(text[text.index("{") :])["jobs"][0]["read"]["iops"])


def md_workbench_rate(program: str, directory: Path, processes: int) -> float:
    launcher = ["mpirun", "--allow-run-as-root", "-np", str(processes)]
    flags = [
        "-D=1",
        "-P=1000",
        "-I=1000",
        "-R=30",
        "-S=3901",
        f"-o={directory}/md",
        f"--run-info-file={directory}/info",
    ]
    text = output([*launcher, program, *flags])
    return statistics.harmonic_mean(
        [float(rate) for rate in re.findall(r"^benchmark .*?rate:([\d.]+) iops", text, re.MULTILINE)]
    )


def interleave(contenders: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Runs every contender once a round, in random order."""
    values: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name in random.sample(list(contenders), len(contenders)):
            values[name].append(contenders[name]())
    return values


def paired(baseline: Sequence[float], candidate: Sequence[float]) -> Ratio:
    logs = [math.log(y / x) for x, y in zip(baseline, candidate, strict=True)]
    centre = statistics.fmean(logs)
    half = float(stats.t.ppf(0.975, len(logs) - 1)) * statistics.stdev(logs) / math.sqrt(len(logs))
    return Ratio(math.exp(centre), math.exp(centre - half), math.exp(centre + half))


def burn_in_bursts() -> None:
    os.setsid()
    for _ in range(len(os.sched_getaffinity(0)) - 1):
        if os.fork() == 0:
            break
    while True:
        until = time.monotonic() + random.expovariate(1 / 0.2)
        while time.monotonic() < until:
            pass
        time.sleep(random.expovariate(1 / 0.3))


@contextlib.contextmanager
def hog(wanted: bool) -> Iterator[None]:
    """A process for each CPU, busy for 0.2 s and idle for 0.3 s on average.

    The scheduler groups processes by session, so they have one that neither abperf nor its peer shares.
    """
    if not wanted:
        yield
        return
    leader = multiprocessing.Process(target=burn_in_bursts)
    leader.start()
    try:
        yield
    finally:
        assert leader.pid
        os.killpg(leader.pid, signal.SIGKILL)
        leader.join()
