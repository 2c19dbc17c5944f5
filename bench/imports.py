"""How fast `abperf compare` reads, and how often it is fooled by runs that were not interleaved."""

import itertools
import json
import random
import re
import statistics
import time
from collections import Counter
from collections.abc import Callable

from scipy import stats
from tools import ABPERF, MEMORY, interleave, output, paired, scratch

COMMANDS = ["seq 300000", "sh -c 'seq 30000 | sort -r'", "gzip -c /bin/sh", "sha256sum /bin/bash", "ls -lR /etc"]


def reading(repeats: int = 10_000) -> None:
    """The time and memory to compare so many fio JSON files, and ten times as many."""
    with scratch(MEMORY) as directory:
        job = f"fio --name=j --filename={directory}/data --rw=randrw --size=8m --output-format=json"
        text = output(job.split()).ljust(10_000)
        for count in (repeats, repeats * 10):
            for number in range(count):
                side = directory / f"{count}-{number % 2}"
                side.mkdir(exist_ok=True)
                (side / f"{number}.json").write_text(re.sub(r'(?<="iops" : )[\d.]+', str(random.gauss(1e5, 1e3)), text))
            timer = ["/usr/bin/time", "-f", "%e s, %M KiB", "-o", str(directory / "time")]
            output([*timer, ABPERF, "compare", directory / f"{count}-0", directory / f"{count}-1"])
            print(f"{count:,} files, {count * len(text) / 1e6:.0f} MB: {(directory / 'time').read_text().strip()}")


def variants(repeats: int = 5) -> None:
    """How the time to report one cell grows with its variants, against the time for 25."""
    with scratch(MEMORY) as directory:

        def report(count: int) -> Callable[[], float]:
            file, values = directory / str(count), ",".join(map(str, range(count)))
            keys = ["--set=cmd=true", "--set=profile=false", f"--vary=env.N={values}"]
            output([ABPERF, "run", "command", *keys, "--rounds=2", "-o", file])

            def seconds() -> float:
                started = time.monotonic()
                output([ABPERF, "report", file, "--format=json"])
                return time.monotonic() - started

            return seconds

        times = interleave({str(count): report(count) for count in (25, 50, 100)}, repeats)
    for count, own in times.items():
        print(f"{count} variants: {statistics.median(own):.3f} s, {paired(times['25'], own) if count != '25' else 1}")


def hyperfine(repeats: int = 100) -> None:
    """hyperfine runs of one command against itself, judged by a plain t-test and by abperf."""
    alarms: Counter[str] = Counter()
    with scratch(MEMORY) as directory:
        plans = itertools.cycle(itertools.product((10, 30, 100), COMMANDS))
        for runs, command in itertools.islice(plans, repeats):
            file = directory / "times.json"
            output(["hyperfine", "-N", "--warmup=3", f"--runs={runs}", f"--export-json={file}", command, command])
            times = [result["times"] for result in json.loads(file.read_text())["results"]]
            judged = json.loads(output([ABPERF, "compare", file, "--format=json"]))["comparisons"][0]
            alarms["Welch's t-test"] += bool(stats.ttest_ind(times[0], times[1], equal_var=False).pvalue < 0.05)
            alarms["abperf's interval misses 1"] += not judged["low"] <= 1 <= judged["high"]
            alarms["abperf says better or worse"] += judged["verdict"] in ("better", "worse")
    for name, count in alarms.items():
        print(f"{name}: {count} of {repeats}")
