"""The oltp workload beside sysbench, on the same server."""

import contextlib
import json
import re
import resource
import statistics
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from speed import show
from tools import ABPERF, Experiment, abperf, interleave, output, paired, scratch, settings

ROWS = 100_000
COUNTERS = ["select", "update", "delete", "insert", "begin", "commit"]
# sysbench's delete test has changed since the form that abperf has, which is its write-only test without updates.
SHARED_TESTS = {
    "tests=point-query": "oltp_point_select",
    "tests=random-points": "select_random_points --random-points=100",
    "tests=read-only range=100": "oltp_read_only",
    "tests=read-write range=100": "oltp_read_write",
    "tests=update-index": "oltp_update_index",
    "tests=update-nonindex": "oltp_update_non_index",
    "tests=delete": "oltp_write_only --index-updates=0 --non-index-updates=0",
    "tests=insert": "oltp_insert",
}


def ask(socket: Path, sql: str) -> str:
    return output(["mariadb", "--no-defaults", "-NB", "-uroot", f"--socket={socket}", "-e", sql])


@contextlib.contextmanager
def server() -> Iterator[Path]:
    """A MariaDB with sysbench's table loaded. Yields its socket."""
    with scratch(".") as directory:
        common, socket = ["--no-defaults", f"--datadir={directory}"], directory / "socket"
        output(["mariadb-install-db", *common, "--auth-root-authentication-method=normal", "--skip-test-db"])
        options = ["--user=root", "--skip-networking", f"--socket={socket}", "--innodb-buffer-pool-size=1g"]
        # The scheduler groups processes by session, and a real server shares one with no client.
        command = ["mariadbd", *common, *options]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True) as process:
            try:
                while not socket.exists():
                    time.sleep(0.1)
                ask(socket, "CREATE DATABASE sbtest CHARACTER SET latin1 COLLATE latin1_bin")
                sysbench(socket, "oltp_common", "prepare")
                yield socket
            finally:
                process.terminate()


def sysbench(socket: Path, test: str, flags: str) -> str:
    login = [f"--mysql-socket={socket}", "--mysql-user=root", "--rand-type=uniform", f"--table-size={ROWS}"]
    return output(["sysbench", *test.split(), *login, *flags.split()])


def number(pattern: str, text: str) -> float:
    return float(re.findall(pattern, text)[0])


def sysbench_rate(socket: Path, test: str, flags: str) -> float:
    return number(r"queries: .*\(([\d.]+) per sec", sysbench(socket, test, f"{flags} run"))


def ours(socket: Path, keys: str) -> Experiment:
    return abperf("oltp", "--rounds=1", f"--set=url=mysql://root@/?socket={socket}", *settings("--set", keys))


def metric(result: Experiment, name: str) -> float:
    return next(float(own["mean"]) for own in result.cell["variants"][0]["metrics"] if own["metric"] == name)


def counters() -> None:
    """The server's own count of each kind of statement in an event, for abperf and for sysbench."""
    with server() as socket:

        def status() -> Counter[str]:
            rows = dict(line.split() for line in ask(socket, "SHOW GLOBAL STATUS LIKE 'Com\\_%'").splitlines())
            return Counter({name: int(rows[f"Com_{name}"]) for name in COUNTERS})

        for keys, test in SHARED_TESTS.items():
            before = status()
            events = number(r"total number of events: +(\d+)", sysbench(socket, test, "--time=1 run"))
            middle = status()
            own = ours(socket, f"{keys} warmup=0 rows=1000").cell["variants"][0]["latencies"][0]["count"]
            theirs = {name: round(count / events, 1) for name, count in (middle - before).items()}
            found = {name: round(count / own, 1) for name, count in (status() - middle).items()}
            found = {name: count for name, count in found.items() if count}
            print(f"{keys}: {'agree' if found == theirs else f'DIFFER from {theirs}'}: {found}")


def clients(repeats: int = 8) -> None:
    """Client CPU, throughput and loading against sysbench."""
    with server() as socket:
        cpu: dict[str, list[float]] = defaultdict(list)

        def theirs(test: str, threads: int) -> float:
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            rate = sysbench_rate(socket, test, f"--time=2 --threads={threads}")
            cpu["sysbench"].append((sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) / (rate * 2))
            return rate

        def mine(keys: str, threads: int) -> float:
            result = ours(socket, f"{keys} trial=2s clients={threads}")
            cpu["abperf"].append(metric(result, "client CPU/query"))
            return result.mean

        for keys, threads in (("tests=point-query", 1), ("tests=point-query", 8), ("tests=read-write range=100", 8)):
            cpu.clear()
            both = {"abperf": partial(mine, keys, threads), "sysbench": partial(theirs, SHARED_TESTS[keys], threads)}
            show(f"{keys}, {threads} clients", interleave(both, repeats))
            times = " and ".join(f"{statistics.fmean(cpu[name]) * 1e6:.1f}" for name in both)
            print(f"  client CPU a query: {paired(cpu['sysbench'], cpu['abperf'])} x sysbench ({times} µs)")

        def their_load() -> float:
            sysbench(socket, "oltp_common", "cleanup")
            started = time.monotonic()
            sysbench(socket, "oltp_common", f"--table-size={ROWS * 3} prepare")
            return ROWS * 3 / (time.monotonic() - started)

        loads = {"abperf": lambda: ours(socket, f"tests=load rows={ROWS * 3}").mean, "sysbench": their_load}
        show("rows loaded", interleave(loads, repeats))


def connections() -> None:
    """The memory of the process that drives 4,096 connections at a fixed rate."""
    keys = settings("--set", "server=mariadb tests=point-query clients=4096 rate=5000 trial=5s")
    with scratch(".") as directory:
        command = [ABPERF, "run", "oltp", *keys, "--rounds=1", "-o", str(directory / "results")]
        run, peak, threads = subprocess.Popen(command, stdout=subprocess.DEVNULL), 0.0, 0.0
        while run.poll() is None:
            for pid in subprocess.run(["pgrep", "-x", "abperf-trial"], capture_output=True, check=False).stdout.split():
                with contextlib.suppress(OSError, IndexError):
                    status = Path(f"/proc/{int(pid)}/status").read_text()
                    peak = max(peak, number(r"VmHWM:\s+(\d+)", status))
                    threads = max(threads, number(r"Threads:\s+(\d+)", status))
            time.sleep(0.2)
        result = Experiment(json.loads(output([ABPERF, "report", directory / "results", "--format=json"])), 0)
        print(f"{peak / 1024:.0f} MiB in {threads:.0f} threads, at {metric(result, 'events/s'):.0f} events a second")


def servers(repeats: int = 40) -> None:
    """How often two identical MariaDB servers are called different, in experiments of 5 rounds."""
    keys = settings("--set", "server=mariadb tests=point-query rows=10000 trial=200ms")
    results = [abperf("oltp", *keys, "--vary=clients=1,1", "--rounds=5") for _ in range(repeats)]
    width = statistics.median(result.ratio.half_width for result in results)
    print(f"{sum(not result.ratio.holds(1) for result in results)} of {repeats} missed 1; typically ±{width:.1%}")


def point_queries(repeats: int = 3) -> None:
    """The time to an interval of a given width, against alternated one-second sysbench runs."""
    costs: dict[str, list[float]] = defaultdict(list)
    for _ in range(repeats):
        with server() as one, server() as other:
            run = partial(sysbench_rate, test="oltp_point_select", flags="--time=1")
            started = time.monotonic()
            runs = interleave({"a": partial(run, one), "b": partial(run, other)}, 20)
            costs["sysbench"].append((time.monotonic() - started) * paired(runs["a"], runs["b"]).half_width ** 2)
        result = abperf("oltp", "--set=server=mariadb", "--set=tests=point-query", "--vary=clients=1,1", "--rounds=15")
        costs["abperf"].append(result.seconds * result.ratio.half_width**2)
    mean = {name: statistics.fmean(values) for name, values in costs.items()}
    widths = ", ".join(f"{name} ±{(cost / 60) ** 0.5:.2%}" for name, cost in mean.items())
    print(f"{mean['sysbench'] / mean['abperf']:.0f}x sooner; in 60 s {widths}")
