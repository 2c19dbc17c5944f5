"""How often `abperf isolate` finds the right keys, and in how many experiments."""

import json
import random
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from everyday import write_text
from tools import ABPERF, MEMORY, ROOT, hog, output, scratch

KEYS = [f"K{number:03}" for number in range(200)]

MARIADB = {
    "back_log": "80 500", "binlog_cache_size": "32K 1M", "binlog_format": "MIXED ROW", "connect_timeout": "10 20",
    "expire_logs_days": "10 7", "ft_min_word_len": "4 3", "group_concat_max_len": "1024 65536",
    "innodb_flush_log_at_trx_commit": "1 2", "innodb_flush_neighbors": "1 0", "innodb_io_capacity": "200 2000",
    "innodb_lock_wait_timeout": "50 20", "innodb_log_buffer_size": "16M 32M", "innodb_max_dirty_pages_pct": "90 75",
    "innodb_old_blocks_time": "1000 500", "innodb_print_all_deadlocks": "0 1", "innodb_read_io_threads": "4 8",
    "innodb_write_io_threads": "4 8", "interactive_timeout": "28800 600", "join_buffer_size": "256K 1M",
    "key_buffer_size": "16M 32M", "long_query_time": "10 2", "max_allowed_packet": "16M 64M",
    "max_connections": "151 500", "max_heap_table_size": "16M 64M", "net_read_timeout": "30 60", "sync_binlog": "0 1",
    "table_open_cache": "2000 4000", "thread_cache_size": "16 64", "wait_timeout": "28800 600",
    "general_log": "0 1",
}  # fmt: skip
POSTGRES = {
    "autovacuum_naptime": "1min 30s", "autovacuum_max_workers": "3 5", "bgwriter_delay": "200ms 100ms",
    "bgwriter_lru_maxpages": "100 400", "checkpoint_completion_target": "0.9 0.7", "checkpoint_timeout": "5min 15min",
    "commit_delay": "0 10", "deadlock_timeout": "1s 2s", "default_statistics_target": "100 200",
    "effective_cache_size": "4GB 8GB", "effective_io_concurrency": "1 200", "enable_partitionwise_join": "off on",
    "hot_standby_feedback": "off on", "idle_in_transaction_session_timeout": "0 10min", "jit": "on off",
    "log_checkpoints": "on off", "log_lock_waits": "off on", "log_temp_files": "-1 0",
    "maintenance_work_mem": "64MB 256MB",
    "max_connections": "100 200", "max_parallel_workers": "8 4", "max_wal_size": "1GB 4GB",
    "min_wal_size": "80MB 160MB",
    "random_page_cost": "4 1.1", "synchronous_commit": "on off", "temp_buffers": "8MB 16MB", "wal_buffers": "4MB 16MB",
    "wal_compression": "off on", "work_mem": "4MB 16MB",
    "plan_cache_mode": "auto force_custom_plan",
}  # fmt: skip


def isolate(directory: Path, arguments: Sequence[str]) -> tuple[Mapping[str, Any], float]:
    started = time.monotonic()
    results = directory / f"results{started}"
    done = subprocess.run(
        [ABPERF, "isolate", *arguments, "--format=json", "-o", results], capture_output=True, check=False
    )
    return json.loads(done.stdout), time.monotonic() - started


def among_keys(directory: Path, causes: Sequence[int], repeats: int) -> str:
    """Each cause is a number of keys, which together add a tenth to the work of gzip."""
    # Both sides have every variable, since 200 more of them would slow the start of a program too.
    sides = [flag for key in KEYS for flag in (f"-aenv.{key}=0", f"-benv.{key}=1")]
    right, wrong, experiments, seconds = 0, 0, [], 0.0
    for _ in range(repeats):
        guilty = random.sample(KEYS, sum(causes))
        left = iter(guilty)
        conditions = [",".join(next(left) for _ in range(size)) for size in causes]
        flags = [f"--set=cmd=./choose {' '.join(conditions)}", f"--set=dir={directory}", "--set=profile=false"]
        report, took = isolate(directory, ["command", *flags, *sides])
        named = {key.removeprefix("env.") for key in report["culprits"]}
        right, wrong, seconds = right + (named == set(guilty)), wrong + bool(named - set(guilty)), seconds + took
        experiments.append(report["experiments"])
    cost = f"{min(experiments)} to {max(experiments)} experiments; {seconds / repeats:.0f} s each"
    return f"{right} of {repeats} right, {wrong} wrong; {cost}"


def isolate_keys(repeats: int = 20) -> None:
    """Among 200 variables, beside the hog: one culprit of 10%, two of them, and a pair that matters only together."""
    with scratch(MEMORY) as directory, hog(True):
        output(["cc", "-O1", ROOT / "bench/cases/choose.c", "-o", directory / "choose"])
        for tenths in range(3):
            write_text(directory / f"text{tenths}", 1000 * (10 + tenths))
        for name, causes, count in [
            ("one", [1], repeats),
            ("two", [1, 1], repeats // 2),
            ("a pair", [2], repeats // 2),
        ]:
            print(f"{name}: {among_keys(directory, causes, count)}", flush=True)


def isolate_files() -> None:
    """Two files of MariaDB and two of PostgreSQL, with 30 differences, of which the last slows point queries."""
    for server, head, settings in [("mariadb", "[mysqld]\n", MARIADB), ("postgres", "", POSTGRES)]:
        with scratch(".") as directory:
            directory.chmod(0o755)
            for side, name in enumerate(["old", "new"]):
                lines = [f"{variable} = {values.split()[side]}\n" for variable, values in settings.items()]
                (directory / name).write_text(head + "".join(lines))
            flags = [f"--set=server={server}", "--set=tests=point-query", f"--set=dir={directory}"]
            report, took = isolate(
                directory, ["oltp", *flags, f"-aconfig={directory}/old", f"-bconfig={directory}/new"]
            )
            print(f"{server}: {report['answer']} {report['experiments']} experiments in {took:.0f} s", flush=True)
