"""Whether abperf's intervals hold on real experiments whose truth is known."""

import itertools
import math
import os
import statistics
from collections import Counter

from tools import MEMORY, Ratio, abperf, hog, scratch, settings

# Each is a workload, its keys, and a key to give both variants. They cover slices and whole trials.
IDENTICAL = [
    ("fileio", f"dir={MEMORY} size=16m", "block=4k"),
    ("syscall", "tests=null", "threads=1"),
    ("metadata", f"dir={MEMORY}", "threads=1"),
    ("fileio", "size=16m mode=randwrite direct=true", "block=4k"),
    ("command", "", "cmd=seq 300000"),
]

DIFFERENCES = [
    ("block size", f"dir={MEMORY}", "block=4k", "block=16k"),
    ("working set, 1 and 16 MiB", f"dir={MEMORY}", "size=1m", "size=16m"),
    ("working set, 8 and 256 MiB", f"dir={MEMORY}", "size=8m", "size=256m"),
    ("fsync, direct writes", "mode=randwrite direct=true", "fsync=0", "fsync=10"),
    ("fsync, buffered writes", "mode=randwrite", "fsync=0", "fsync=10"),
]


def false_alarms(repeats: int = 200) -> None:
    """Intervals that miss 1 with identical variants, in experiments of 1.5 s."""
    for noisy in (False, True):
        missed: Counter[str] = Counter()
        verdicts: Counter[str] = Counter()
        with hog(noisy):
            for workload, keys, own in itertools.islice(itertools.cycle(IDENTICAL), repeats):
                result = abperf(workload, *settings("--set", keys), "-a", own, "-b", own, "--time=1.5s")
                first = result.report["comparisons"][0]
                verdicts[first["verdict"] if first["low"] is not None else "no interval"] += 1
                missed[f"{workload} {keys}".strip()] += first["low"] is not None and not result.ratio.holds(1)
        print(f"{'beside a hog' if noisy else 'quiet'}: {missed.total()} of {repeats} missed 1")
        print(f"  by workload: {dict(missed)}\n  verdicts: {dict(verdicts)}")


def coverage(repeats: int = 20) -> None:
    """A command that does 10% more work, with whole trials and with slices."""
    with scratch(MEMORY) as directory:
        for name, tenths in (("none", 0), ("ten", 10), ("eleven", 11)):
            (directory / name).write_bytes(os.urandom(tenths * 300_000))
        gzip = {name: f"cmd=gzip -c {directory / name} > /dev/null" for name in ("none", "ten", "eleven")}
        # Starting the shell and gzip is not part of the work, and takes the truth a little below 1.1.
        start_up = 1 / abperf("command", "-a", gzip["none"], "-b", gzip["ten"], "--rounds=20").ratio.value
        truth = 1 + 0.1 * (1 - start_up)
        for sliced in ("false", "true"):
            sides = ["-a", gzip["ten"], "-b", gzip["eleven"], f"--set=slice={sliced}"]
            results = [abperf("command", *sides) for _ in range(repeats)]
            covered = sum(result.ratio.holds(truth) for result in results)
            centre = statistics.fmean(result.ratio.value for result in results)
            width = statistics.median(result.ratio.half_width for result in results)
            seconds = statistics.median(result.seconds for result in results)
            typical = f"{centre:.4f} ±{width:.2%} in {seconds:.1f} s"
            print(f"slice={sliced}: {covered} of {repeats} cover {truth:.4f}; {typical}")


def agreement(repeats: int = 8) -> None:
    """Default scheduling, before and after so many rounds of long whole trials, against those."""
    for title, keys, baseline, candidate in DIFFERENCES:
        sides = ["fileio", *settings("--set", keys), "-a", baseline, "-b", candidate]
        trial = "10s" if "buffered" in title else "3s"
        before = abperf(*sides)
        long = abperf(*sides, "--set=slice=false", f"--set=trial={trial}", f"--rounds={repeats}").ratio
        for result in (before, abperf(*sides)):
            gap = math.log(result.ratio.value / long.value)
            noise = math.hypot(result.ratio.half_width, long.half_width)
            apart = Ratio(math.exp(gap), math.exp(gap - noise), math.exp(gap + noise))
            method = "slices" if result.cell["sliced"] else "whole trials"
            print(f"{title}: {result.ratio} in {result.seconds:.0f} s of {method}, {long} with {trial} trials")
            print(f"  default over long: {apart}", *result.cell["notes"])
