"""Whether the default method for writes agrees with long runs, and how much sooner it knows."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from scipy import stats
from tools import ROOT, Experiment, abperf, hog, scratch, settings

# Four clients keep both CPUs busy. One alone runs at either of two rates, by whether it shares the server's CPU.
MARIADB = "server=mariadb tests=update-nonindex clients=4"
# Without a sync for each commit, the logs and buffers fill within seconds.
INNODB = f"{MARIADB} db.innodb_flush_log_at_trx_commit=2"
MYROCKS = f"{MARIADB} engine=rocksdb db.rocksdb_flush_log_at_trx_commit=2"
BUFFER = "db.rocksdb_default_cf_options=max_bytes_for_level_base=16m;write_buffer_size="
# The warm-up of a long run holds at least one cycle of the slower side, and its measured part several.
LONG_RUN = "steady=false warmup=8s trial=16s"
# abperf takes its intervals at this level.
QUANTILE = 0.98


@dataclass(frozen=True)
class Case:
    title: str
    # This names a workload, or an example whose variants are to be left out.
    workload: str
    keys: str
    baseline: str
    candidate: str

    def run(self, keys: str = "", *flags: str) -> Experiment:
        shared = settings("--set", f"{self.keys} {keys} profile=false")
        sides = [*settings("-a", self.baseline), *settings("-b", self.candidate)]
        if not self.workload.endswith(".toml"):
            return abperf(self.workload, *shared, *sides, *flags)
        example = (ROOT / "examples" / self.workload).read_text()
        with scratch(".") as directory:
            (directory / self.workload).write_text(example[example.index("[[workload]]") :])
            return abperf(str(directory / self.workload), *shared, *sides, *flags)


IDENTICAL = Case("identical servers", "oltp", f"{INNODB} db.innodb_log_file_size=8M", "name=a", "name=b")
CASES = [
    Case("redo log, flat out", "oltp", INNODB, "db.innodb_log_file_size=16M", "db.innodb_log_file_size=4M"),
    Case(
        "redo log, 15,000 a second",
        "oltp",
        f"{INNODB} rate=15000",
        "db.innodb_log_file_size=12M",
        "db.innodb_log_file_size=4M",
    ),
    Case(
        "max_wal_size",
        "oltp",
        "server=postgres tests=update-nonindex clients=4 db.synchronous_commit=off db.wal_segment_size=1m "
        "db.min_wal_size=2MB",
        "db.max_wal_size=64MB",
        "db.max_wal_size=8MB",
    ),
    Case(
        "InnoDB and MyRocks, inserts",
        "inserts.toml",
        "",
        "engine=innodb db.innodb_log_file_size=16M",
        f"engine=rocksdb {BUFFER}2m",
    ),
    Case("MyRocks write buffer", "oltp", MYROCKS, f"{BUFFER}2m", f"{BUFFER}128k"),
    Case("memory limit", "fileio", "mode=randwrite size=512m", "cgroup.memory.max=384m", "cgroup.memory.max=64m"),
    IDENTICAL,
    Case(
        "a large buffer before a slow disk",
        "oltp",
        f"{MYROCKS} rows=20000",
        f"{BUFFER}128k",
        f"{BUFFER}8m;level0_file_num_compaction_trigger=2 db.rocksdb_rate_limiter_bytes_per_sec=1500000",
    ),
]


def cost(result: Experiment) -> float:
    """The seconds that would bring the standard error down to 1, with the luck of few rounds left out of the width."""
    rounds = result.report["comparisons"][0]["baseline"]["n"]
    return result.seconds * (result.ratio.half_width / float(stats.t.ppf(QUANTILE, rounds - 1))) ** 2


def share_under_load(result: Experiment) -> float:
    trials = [trial for variant in result.cell["variants"] for trial in variant["timeline"]]
    return float(sum(trial["seconds"] for trial in trials)) / result.seconds


def verdict(result: Experiment) -> str:
    return str(result.report["comparisons"][0]["verdict"])


def describe(result: Experiment) -> str:
    return f"{result.ratio} {verdict(result)} in {result.seconds:.0f} s"


def burst_ratio(result: Experiment) -> str:
    primary, *others = result.report["comparisons"]
    name = "burst latency mean" if "latency" in primary["metric"] else f"burst {primary['metric']}"
    return next((f"burst {own['ratio']:.3f}" for own in others if own["metric"] == name and own["ratio"]), "no burst")


def against_long_runs(cases: Sequence[Case], rounds: int) -> None:
    overlapping = opposite = unknown = wrongly_same = 0
    gains = []
    for case in cases:
        default, long = case.run(), case.run(LONG_RUN, f"--rounds={rounds}")
        overlapping += default.ratio.low <= long.ratio.high and long.ratio.low <= default.ratio.high
        opposite += {verdict(default), verdict(long)} == {"better", "worse"}
        unknown += verdict(default) == "unknown" and verdict(long) in ("better", "worse")
        wrongly_same += verdict(default) == "same" and verdict(long) == "worse"
        gains.append(cost(long) / cost(default))
        print(f"{case.title}: default {describe(default)} ({burst_ratio(default)}); long {describe(long)}")
        print(f"  {gains[-1]:.2f} times sooner; {share_under_load(default):.0%} of the time under load", flush=True)
    print(f"{overlapping} of {len(cases)} overlap, and {opposite} are opposite")
    print(f"{unknown} real differences are left unknown, and {wrongly_same} losses are called the same")
    print(f"{statistics.geometric_mean(gains):.2f} times sooner in the geometric mean")


def sustained(repeats: int = 4) -> None:
    """Eight cases of writes by default, against so many rounds of long runs. It needs root."""
    against_long_runs(CASES, repeats)


def sustained_hog(repeats: int = 3) -> None:
    """The same eight cases beside a CPU hog, with a round fewer since the defaults take longer there."""
    with hog(True):
        against_long_runs(CASES, repeats)


def identical_writers(repeats: int = 40) -> None:
    """Intervals that miss 1 for identical MariaDB servers under writes, in experiments of 5 rounds."""
    ratios = [IDENTICAL.run("", "--rounds=5").ratio for _ in range(repeats)]
    width = statistics.median(math.expm1(ratio.half_width) for ratio in ratios)
    print(f"{sum(not ratio.holds(1) for ratio in ratios)} of {repeats} missed 1; the median interval is ±{width:.1%}")
