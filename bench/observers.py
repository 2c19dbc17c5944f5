"""The observers beside nicstat, pidstat and bpftrace. The probes need root."""

import contextlib
import ctypes
import os
import platform
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from databases import server, sysbench
from tools import ABPERF, MEMORY, interleave, output, paired, scratch

# Each does what the observer does for the events of its load, and no more.
SCRIPTS = {
    "block": """
        tracepoint:block:block_rq_issue {
            @began[args->dev, args->sector] = nsecs; @now[args->dev] = @now[args->dev] + 1;
            @depth[args->dev, args->rwbs] = hist(@now[args->dev]); @size[args->dev, args->rwbs] = hist(args->bytes);
        }
        tracepoint:block:block_rq_complete {
            $began = @began[args->dev, args->sector];
            if ($began) {
                @latency[args->dev, args->rwbs] = hist(nsecs - $began);
                delete(@began[args->dev, args->sector]); @now[args->dev] = @now[args->dev] - 1;
            }
        }""",
    "io": """
        tracepoint:syscalls:sys_enter_pread64 {
            $file = *(curtask->files->fdt->fd + args->fd); $inode = $file->f_inode;
            if (($inode->i_mode & 0xf000) == 0x8000) {
                @reads[$inode->i_sb->s_dev, @end[$file] == args->pos] = stats(args->count);
                @end[$file] = args->pos + args->count;
            }
        }""",
    "irq": """
        tracepoint:irq:softirq_entry { @began[cpu] = nsecs; }
        tracepoint:irq:softirq_exit { @taken[pid, comm, cpu, args->vec] = stats(nsecs - @began[cpu]); }""",
    "query": """
        uprobe:/usr/sbin/mariadbd:_Z16dispatch_command* /arg0 == 3 || arg0 == 23/ { @began[tid] = nsecs; }
        uretprobe:/usr/sbin/mariadbd:_Z16dispatch_command* /@began[tid]/ {
            @latency[@preempted[tid]] = hist(nsecs - @began[tid]); delete(@began[tid]); delete(@preempted[tid]);
        }
        tracepoint:sched:sched_switch {
            if ((args->prev_state & 0xff) == 0 && @began[args->prev_pid]) {
                @preempted[args->prev_pid] = 1; @off[args->prev_pid] = nsecs; @by[args->prev_pid] = args->next_comm;
            }
            if (@off[args->next_pid]) {
                @taken[@by[args->next_pid]] = stats(nsecs - @off[args->next_pid]); delete(@off[args->next_pid]);
            }
        }""",
}
DATAGRAMS = """import socket
own = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
own.bind(("127.0.0.1", 0))
for _ in range(100_000):
    own.sendto(b"x", own.getsockname())
    own.recv(1)"""


@contextlib.contextmanager
def running(command: Sequence[str], stdout: int = subprocess.DEVNULL) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, stdout=stdout) as process:
        try:
            yield process
        finally:
            process.terminate()


def samples(repeats: int = 30) -> None:
    """The CPU time of one sample of net and of cpu, against nicstat's and pidstat's."""
    commands = [["nicstat"], [ABPERF, "watch", "net"], ["pidstat", "-ur"], [ABPERF, "watch", "cpu"]]
    with contextlib.ExitStack() as stack:
        # Each starts in its own part of the second, so that none warms the caches for the next.
        pids = []
        for command in commands:
            pids.append(stack.enter_context(running([*command, "1"])).pid)
            time.sleep(0.25)
        readings = []
        for _ in range(repeats + 3):
            time.sleep(1)
            readings.append([int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e3 for pid in pids])
    costs = [(last - first) / repeats for first, last in zip(readings[2], readings[-1], strict=True)]
    for name, theirs, ours in zip(["nicstat", "pidstat"], costs[::2], costs[1::2], strict=True):
        print(f"{ours / theirs:.2f} x {name} ({ours:.0f} and {theirs:.0f} µs a sample)")


@contextlib.contextmanager
def timing_of_programs() -> Iterator[None]:
    """The kernel times every BPF program for as long as this descriptor is open."""
    number, enable_stats = {"x86_64": 321, "aarch64": 280}[platform.machine()], 32
    descriptor = ctypes.CDLL(None).syscall(number, enable_stats, ctypes.byref(ctypes.c_uint32(0)), 4)
    if descriptor < 0:
        raise SystemExit("timing BPF programs needs root")
    yield
    os.close(descriptor)


def nanoseconds_in_programs(pid: int) -> int:
    about = "".join(path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir())
    return sum(map(int, dict(re.findall(r"prog_id:\s*(\d+)\nrun_time_ns:\s*(\d+)", about)).values()))


def cost(command: Sequence[str], load: Callable[[], object], events: int) -> float:
    with running(command, subprocess.PIPE) as process:
        assert process.stdout
        while not re.search(rb"^(ready|\{|\d\d:)", process.stdout.readline() or sys.exit(f"{command} failed")):
            pass
        before = nanoseconds_in_programs(process.pid)
        load()
        return (nanoseconds_in_programs(process.pid) - before) / events


def probes(repeats: int = 5) -> None:
    """The time in each probe for an event, against a bpftrace script that does the same."""
    with timing_of_programs(), server() as socket, scratch(".") as disk, scratch(MEMORY) as memory:
        fio = ["fio", "--name=job", "--rw=randread", "--size=64m", "--norandommap"]
        loads: dict[str, tuple[Callable[[], object], int]] = {
            "block": (partial(output, [*fio, f"--directory={disk}", "--direct=1"]), 16_384),
            "io": (partial(output, [*fio, f"--directory={memory}", "--io_size=800m"]), 204_800),
            "irq": (partial(output, [sys.executable, "-c", DATAGRAMS]), 100_000),
            "query": (partial(sysbench, socket, "oltp_point_select", "--events=10000 --time=0 run"), 10_000),
        }
        for name, (load, events) in loads.items():
            load()
            script = SCRIPTS[name] + ' interval:ms:100 { printf("ready\\n"); }'
            in_tracefs = 'mount -t tracefs none /sys/kernel/tracing; exec bpftrace --no-warnings -B line -e "$0"'
            theirs = ["unshare", "--mount", "sh", "-c", in_tracefs, script]
            ours = ["sh", "-c", f'(sleep 1; echo ready) & exec "$0" watch {name} 1000 >/dev/null', ABPERF]
            costs = interleave(
                {"a": partial(cost, theirs, load, events), "b": partial(cost, ours, load, events)}, repeats
            )
            means = " and ".join(f"{statistics.fmean(costs[side]):.0f}" for side in "ba")
            print(f"{name}: {paired(costs['a'], costs['b'])} x bpftrace ({means} ns an event)")


def memory(repeats: int = 120) -> None:
    """Each observer's memory over so many seconds of 20 ms samples, as processes and files come and go."""
    names = ["net -a", "cpu", "vm", "disk", "block", "io --by=process,file", "irq", "query"]
    with server() as socket, scratch(".") as directory, contextlib.ExitStack() as stack:
        churn = f"cd {directory}; while :; do sh -c 'echo >$$; cat $$; rm $$'; done"
        stack.enter_context(running(["sh", "-c", churn]))
        pids = [stack.enter_context(running([ABPERF, "watch", *name.split(), "20ms"])).pid for name in names]
        sizes = []
        for _ in range(4):
            sysbench(socket, "oltp_point_select", f"--rate=200 --time={repeats // 4} run")
            pages = [int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in pids]
            sizes.append([count * os.sysconf("SC_PAGESIZE") / 2**20 for count in pages])
    for name, own in zip(names, zip(*sizes, strict=True), strict=True):
        print(f"{name}: {', '.join(f'{size:.1f}' for size in own)} MiB")
