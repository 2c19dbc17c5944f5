"""Commands on a busy machine, layouts, and abperf's own cost in a run."""

import json
import os
import random
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from tools import ABPERF, MEMORY, ROOT, Experiment, abperf, hog, interleave, output, paired, scratch

COMMANDS = [
    "gzip -6 -c text",
    "xz -1 -T1 -c text",
    "sha512sum text text text text text text text text text text text text text text text text",
    "sort --parallel=1 text",
    "python3 -S -c 'sum(range(1000000))'",
]
FILES = 24


def write_text(file: Path, words: int) -> None:
    rng = random.Random(1)
    file.write_text("".join(f"{rng.randrange(10**6)}\n" for _ in range(words)))


def first(result: Experiment) -> Mapping[str, Any]:
    return dict(result.report["comparisons"][0])


def cost(binary: str, directory: Path, command: str) -> float:
    """The seconds that identical sides would take to reach an interval of ±1%."""
    flags = ["--set", f"cmd={command}", "--set", f"dir={directory}", "-a", "name=a", "-b", "name=b", "--time=6s"]
    with scratch(".") as results:
        started = time.monotonic()
        report = output([binary, "run", "command", *flags, "--format=json", "-o", results / "results"])
        result = Experiment(json.loads(report), time.monotonic() - started)
    return result.seconds * (result.ratio.half_width / 0.01) ** 2


def busy_commands(repeats: int = 3) -> None:
    """Time to a given interval beside the hog, against the binary of the first release in ABPERF_RELEASED."""
    gains = []
    with scratch(MEMORY) as directory, hog(True):
        write_text(directory / "text", 80_000)
        for command in COMMANDS:
            binaries = {"released": os.environ["ABPERF_RELEASED"], "now": ABPERF}
            costs = interleave(
                {name: partial(cost, own, directory, command) for name, own in binaries.items()}, repeats
            )
            gains.append(statistics.fmean(costs["released"]) / statistics.fmean(costs["now"]))
            print(f"{command.split()[0]}: {gains[-1]:.1f} times sooner", flush=True)
    print(f"median: {statistics.median(gains):.1f}")


def busy_gates(repeats: int = 40) -> None:
    """Gates of 3% within 30 s beside the hog, for gzip on equal input and on 6% more."""
    with scratch(MEMORY) as directory, hog(True):
        write_text(directory / "text", 50_000)
        for name, words in [("equal", 50_000), ("more", 53_000)]:
            write_text(directory / name, words)
            results: Counter[str] = Counter()
            started = time.monotonic()
            for repeat in range(repeats):
                commands = [f"gzip -6 -c {directory / file}" for file in ("text", name)]
                flags = ["--fail-if-worse=3%", "--time=30s", "--set=profile=false", "--format=json"]
                run = [ABPERF, "time", *commands, *flags, "-o", f"{directory}/{name}{repeat}"]
                report = json.loads(subprocess.run(run, capture_output=True, check=False).stdout)
                results[report["comparisons"][0]["gate"]["result"]] += 1
            print(f"{name}: {dict(results)}, in {(time.monotonic() - started) / repeats:.0f} s each", flush=True)


def busy_changes(repeats: int = 5) -> None:
    """Five kinds of change beside the hog, against their wall time on the quiet machine. It needs root."""
    with scratch(".") as directory:
        output(["cc", "-O1", "-pthread", ROOT / "bench/cases/changes.c", "-o", directory / "work"])
        changes = {kind: f"cmd=./work {kind}" for kind in ["sleep", "io", "threads", "hog"]}
        quota = "cpu.max=5000 10000" if Path("/sys/fs/cgroup/cgroup.controllers").exists() else "cpu.cfs_quota_us=5000"
        for kind, key in (changes | {"throttle": f"cgroup.{quota}"}).items():
            flags = ["command", "--set=cmd=./work", f"--set=dir={directory}", "--set=profile=false", "-b", key]
            quiet = abperf(*flags, "--rounds=60", "--metric=wall time")
            with hog(True):
                busy = [abperf(*flags, "--time=5s") for _ in range(repeats)]
            overlap = sum(own.ratio.low <= quiet.ratio.high and quiet.ratio.low <= own.ratio.high for own in busy)
            verdicts = Counter(f"{first(own)['verdict']} by {first(own)['metric']}" for own in busy)
            ratio = statistics.median(own.ratio.value for own in busy)
            print(f"{kind}: quiet {quiet.ratio}, busy {ratio:.3f}; {overlap} overlap; {dict(verdicts)}", flush=True)


def write_program(directory: Path, rng: random.Random, steps: int) -> None:
    """An interpreter's loop over small functions in many files. The files' names, and so their order, are random."""
    for old in directory.glob("*.[co]"):
        old.unlink()
    for index in range(FILES):
        body = f"x ^= x >> {index % 13 + 3}; if (x & {1 << index % 5}) x *= {2 * index + 3}; return x + {index};"
        (directory / f"{rng.randrange(10**9)}.c").write_text(f"unsigned f{index}(unsigned x) {{ {body} }}\n")
    names = [f"f{index}" for index in range(FILES)]
    (directory / "main.c").write_text(
        f"typedef unsigned step(unsigned); step {', '.join(names)}; step *steps[] = {{{', '.join(names)}}};\n"
        "int main(void) { unsigned x = 1;\n"
        f"for (int i = 0; i < {steps}; i++) x = steps[i % {FILES}](x); return !x; }}\n"
    )
    (directory / "Makefile").write_text("CFLAGS=-O2\nmain: $(patsubst %.c,%.o,$(sort $(wildcard *.c)))\n")


def in_layouts(rng: random.Random, more: float, limit: str) -> str:
    steps = 3_000_000
    with scratch(".") as directory:
        git = ["git", "-C", str(directory), "-c", "user.name=bench", "-c", "user.email=bench@example.org"]
        write_program(directory, rng, steps)
        for words in [["init"], ["add", "."], ["commit", "-m", "base"]]:
            output([*git, *words])
        write_program(directory, rng, round(steps * more))
        flags = [f"--repo={directory}", "--against=HEAD", "--build=make -j2", "--layouts=10", "--set=profile=false"]
        return str(first(abperf("command", "--set=cmd=./main", *flags, f"--time={limit}"))["verdict"])


def layouts(repeats: int = 40) -> None:
    """Verdicts with 10 layouts: for builds that differ only in their order of linking, and for 5% more work."""
    rng = random.Random(1)
    print("only layout:", dict(Counter(in_layouts(rng, 1, "3s") for _ in range(repeats))), flush=True)
    print("5% more work:", dict(Counter(in_layouts(rng, 1.05, "20s") for _ in range(repeats // 4))))


def true_cost(repeats: int = 20) -> None:
    """The time that is reported for /bin/true, against hyperfine -N."""

    def hyperfine() -> float:
        with scratch(MEMORY) as directory:
            output(["hyperfine", "-N", "--warmup=20", "--runs=500", f"--export-json={directory}/times", "/bin/true"])
            return float(json.loads((directory / "times").read_text())["results"][0]["mean"])

    times = interleave(
        {"hyperfine": hyperfine, "abperf": lambda: abperf("command", "--set=cmd=/bin/true", "--rounds=12").mean},
        repeats,
    )
    means = {name: f"{statistics.fmean(own) * 1e6:.0f} µs" for name, own in times.items()}
    print(f"{means}: {paired(times['hyperfine'], times['abperf'])}")
