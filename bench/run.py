"""Measures abperf against its peers. docs/benchmarks.md has the method and the current figures.

Build with `cargo build --release`, and run this from a directory on a disk while the machine is idle.
"""

import argparse
import sys
from collections.abc import Callable

import causes
import databases
import everyday
import harnesses
import honesty
import imports
import isolation
import machines
import observers
import served
import speed
import sustained
import unseen

BENCHMARKS: list[Callable[..., None]] = [
    speed.precision,
    speed.psync,
    speed.queues,
    speed.metadata,
    speed.io500,
    speed.footprint,
    honesty.false_alarms,
    honesty.coverage,
    honesty.agreement,
    sustained.sustained,
    sustained.sustained_hog,
    sustained.identical_writers,
    harnesses.go_twenty,
    harnesses.go_many,
    harnesses.short_runs,
    served.identical_redis,
    served.identical_nginx,
    everyday.busy_commands,
    everyday.busy_gates,
    everyday.busy_changes,
    everyday.layouts,
    everyday.true_cost,
    imports.reading,
    imports.variants,
    imports.hyperfine,
    databases.counters,
    databases.clients,
    databases.connections,
    databases.servers,
    databases.point_queries,
    observers.samples,
    observers.probes,
    observers.memory,
    causes.planted,
    unseen.unseen,
    isolation.isolate_keys,
    isolation.isolate_files,
    causes.recording,
    causes.page,
    machines.guest,
    machines.bisect,
]


def main() -> None:
    named = {benchmark.__name__.replace("_", "-"): benchmark for benchmark in BENCHMARKS}
    listing = "\n".join(f"  {name:14}{benchmark.__doc__}" for name, benchmark in named.items())
    parser = argparse.ArgumentParser(description=__doc__, epilog=listing, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="the benchmarks to run; all by default")
    parser.add_argument("--repeats", type=int, help="rounds or experiments, in place of each benchmark's own number")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(named):
        parser.error(f"there is no benchmark named {name}")
    for name in arguments.names or named:
        print(f"== {name}")
        named[name](*([arguments.repeats] if arguments.repeats and named[name].__defaults__ else []))
        sys.stdout.flush()


if __name__ == "__main__":
    main()
