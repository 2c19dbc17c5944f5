"""Harnesses run benchmark by benchmark, against their own usual runs."""

import csv
import json
import os
import re
import shutil
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from tools import ROOT, Experiment, Ratio, abperf, interleave, output, paired, scratch

CASES = ROOT / "bench/cases"
SLOWER = {"sha256/1024", "sort/128", "json/1024"}
SECONDS = {"ps": 1e-12, "ns": 1e-9, "µs": 1e-6, "ms": 1e-3}


def build_go(directory: Path) -> str:
    output(["env", "-C", CASES / "go", "go", "test", "-c", "-o", directory / "go.test"])
    return str(directory / "go.test")


def build_google(directory: Path) -> str:
    output(["c++", "-O2", CASES / "cases.cc", "-lbenchmark", "-lpthread", "-o", directory / "google"])
    return str(directory / "google")


def build_criterion(directory: Path) -> str:
    shutil.copytree(CASES / "criterion", directory / "criterion")
    lines = output(["env", "-C", directory / "criterion", "cargo", "bench", "--no-run", "--message-format=json"])
    return str(next(own["executable"] for own in map(json.loads, lines.splitlines()) if own.get("executable")))


def changed(command: str, *flags: str) -> Experiment:
    return abperf("command", "-a", f"cmd={command}", "-b", f"cmd=CHANGED=1 {command}", *flags)


def verdicts(result: Experiment) -> dict[str, Mapping[str, Any]]:
    """Each benchmark's comparison, by its name without Go's function."""
    return {own["phase"].split("/", 1)[-1]: own for own in result.report["comparisons"] if own["primary"]}


def called(result: Experiment, *words: str) -> set[str]:
    return {name for name, own in verdicts(result).items() if own["verdict"] in words}


def benchstat(directory: Path, program: str) -> tuple[float, set[str], set[str]]:
    """The seconds of ten runs of each side, and the benchmarks that benchstat then calls slower and faster."""
    started = time.monotonic()
    for name, value in [("old", ""), ("new", "1")]:
        text = output(["env", f"CHANGED={value}", program, "-test.bench=Twenty", "-test.count=10"])
        (directory / name).write_text(text)
    table = output([os.environ.get("BENCHSTAT", "benchstat"), "-format=csv", directory / "old", directory / "new"])
    rows = [row for row in csv.reader(table.splitlines()) if row and row[0].startswith("Twenty/")]
    signs = {re.sub(r"^Twenty/|-\d+$", "", row[0]): row[5][0] for row in rows}
    slower, faster = ({name for name, own in signs.items() if own == sign} for sign in "+-")
    return time.monotonic() - started, slower, faster


def go_twenty(repeats: int = 3) -> None:
    """Three of 20 Go benchmarks 5% slower: abperf's default so many times, against benchstat once."""
    with scratch(".") as directory:
        program = build_go(directory)
        for repeat in range(repeats):
            if repeat == repeats // 2:
                seconds, slower, faster = benchstat(directory, program)
                false = len((slower | faster) - SLOWER)
                print(f"benchstat: {len(slower & SLOWER)} of 3 and {false} false alarms in {seconds:.0f} s", flush=True)
            result = changed(f"{program} -test.bench=Twenty")
            found, false = len(called(result, "worse") & SLOWER), len(called(result, "worse", "better") - SLOWER)
            print(f"abperf: {found} of 3 and {false} false alarms in {result.seconds:.0f} s", flush=True)


def go_many() -> None:
    """Three of 2,000 Go benchmarks 20% slower."""
    with scratch(".") as directory:
        result = changed(f"{build_go(directory)} -test.bench=Many")
    slower = {"500", "1200", "1900"}
    found, false = len(called(result, "worse") & slower), len(called(result, "worse", "better") - slower)
    print(f"{found} of 3 and {false} false alarms among {len(verdicts(result))} in {result.seconds:.0f} s")


def against_long_runs(harness: str, command: str, long: str, pattern: str, rounds: int) -> None:
    """`long` is a command that a benchmark's name completes, and `pattern` finds the time and its unit."""

    def seconds(name: str, prefix: str) -> float:
        found = re.search(pattern, output(["sh", "-c", f"{prefix} {long}{name}"]))
        assert found
        return float(found[1]) * SECONDS[found[2]]

    for name, short in verdicts(changed(command, "--time=20s", "--set", "profile=false")).items():
        sides = interleave({"old": partial(seconds, name, ""), "new": partial(seconds, name, "CHANGED=1")}, rounds)
        truth = paired(sides["old"], sides["new"])
        ratio = Ratio(short["ratio"], short["low"], short["high"])
        word = "overlap" if ratio.low <= truth.high and truth.low <= ratio.high else "DIFFER"
        print(f"{harness} {name}: short {ratio}, long {truth}: {word}", flush=True)


def short_runs(repeats: int = 5) -> None:
    """Ratios from abperf's short runs of each harness, against so many rounds of its runs of a second."""
    with scratch(".") as directory:
        go, google, criterion = build_go(directory), build_google(directory), build_criterion(directory)
        lengths = "--warm-up-time=0.5 --measurement-time=1 --nresamples=1001 --discard-baseline --noplot"
        harnesses = [
            ("Go", f"{go} -test.bench=Real", f"{go} -test.bench=Real/", r"([\d.]+) (ns)/op"),
            ("Google", google, f"{google} --benchmark_min_time=1 --benchmark_filter=", r"([\d.]+) (ns)"),
            ("criterion", f"{criterion} --bench", f"{criterion} --bench {lengths} ", r"\[\S+ \S+ (\S+) (\S+) "),
        ]
        for harness in harnesses:
            against_long_runs(*harness, repeats)
