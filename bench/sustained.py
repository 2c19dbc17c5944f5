"""Whether the default method for writes agrees with long runs, and how much sooner it knows."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from scipy import stats
from tools import ROOT, Experiment, abperf, hog, settings

MARIADB = "server=mariadb tests=update-nonindex"
# Without a sync for each commit, the log wraps within seconds.
UNSYNCED = f"{MARIADB} db.innodb_flush_log_at_trx_commit=2"
INSERTS = str(ROOT / "examples/inserts.toml")
SMALL_BUFFER = "db.rocksdb_default_cf_options=write_buffer_size={0};max_bytes_for_level_base=16m"
# abperf takes its intervals at this level.
QUANTILE = 0.98


@dataclass(frozen=True)
class Case:
    title: str
    workload: str
    keys: str
    baseline: str
    candidate: str
    # A long run warms up for a third of this, which is at least one cycle of the slower side, and measures the rest.
    long_seconds: int = 24

    def run(self, *more: str) -> Experiment:
        sides = [*settings("-a", self.baseline), *settings("-b", self.candidate)]
        return abperf(self.workload, *settings("--set", f"{self.keys} profile=false"), *sides, *more)

    def run_long(self, rounds: int) -> Experiment:
        warmup = self.long_seconds // 3
        keys = f"steady=false warmup={warmup}s trial={self.long_seconds - warmup}s"
        return self.run(*settings("--set", keys), f"--rounds={rounds}")


REDO_LOG = Case("redo log, flat out", "oltp", UNSYNCED, "db.innodb_log_file_size=16M", "db.innodb_log_file_size=4M", 15)
IDENTICAL = Case("identical servers", "oltp", f"{UNSYNCED} db.innodb_log_file_size=8M", "name=a", "name=b", 15)
CASES = [
    REDO_LOG,
    Case(
        "redo log, 6,000 a second",
        "oltp",
        f"{UNSYNCED} rate=6000",
        "db.innodb_log_file_size=16M",
        "db.innodb_log_file_size=4M",
    ),
    Case(
        "max_wal_size",
        "oltp",
        "server=postgres tests=update-nonindex db.synchronous_commit=off db.wal_segment_size=1m db.min_wal_size=2MB",
        "db.max_wal_size=64MB",
        "db.max_wal_size=8MB",
    ),
    Case(
        "InnoDB and MyRocks, inserts",
        INSERTS,
        "",
        "engine=innodb db.innodb_log_file_size=16M",
        f"engine=rocksdb {SMALL_BUFFER.format('2m')}",
    ),
    Case(
        "MyRocks write buffer",
        "oltp",
        f"{MARIADB} engine=rocksdb db.rocksdb_flush_log_at_trx_commit=2",
        SMALL_BUFFER.format("2m"),
        SMALL_BUFFER.format("128k"),
    ),
    Case(
        "memory limit",
        "fileio",
        "mode=randwrite size=512m",
        "cgroup.memory.max=384m",
        "cgroup.memory.max=64m",
        15,
    ),
    IDENTICAL,
    Case(
        "buffered and direct writes",
        "fileio",
        "mode=randwrite size=1g",
        "direct=true engine=libaio depth=32",
        "cgroup.memory.max=512m",
        15,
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
    bursts = [own for own in result.report["comparisons"] if own["metric"].startswith("burst") and own["ratio"]]
    return f"{bursts[0]['metric']} {bursts[0]['ratio']:.3f}" if bursts else "no burst"


def against_long_runs(cases: Sequence[Case], rounds: int) -> None:
    overlapping = opposite = unknown = wrongly_same = 0
    gains = []
    for case in cases:
        default, long = case.run(), case.run_long(rounds)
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


def sustained_hog(repeats: int = 4) -> None:
    """The same eight cases beside a CPU hog."""
    with hog(True):
        against_long_runs(CASES, repeats)


def identical_writers(repeats: int = 40) -> None:
    """Intervals that miss 1 for identical MariaDB servers under writes, in experiments of 5 rounds."""
    ratios = [IDENTICAL.run("--rounds=5").ratio for _ in range(repeats)]
    width = statistics.median(math.expm1(ratio.half_width) for ratio in ratios)
    print(f"{sum(not ratio.holds(1) for ratio in ratios)} of {repeats} missed 1; the median interval is ±{width:.1%}")
