"""Real causes that the explanations were not built for, with the answers that count. It needs root, Go, Java and Node.

A case is found if `cause` matches one of its first three clues, one of the parts of its time, or one of its first three
functions, with that function's file and caller. Its first clue is false unless `cause` or `effects` matches that.
"""

import contextlib
import re
import shlex
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from causes import READING, WRITING, Case
from tools import ROOT, abperf, hog, output, scratch

CPU = r"^(server )?(user |system )?CPU$"
FAULTS = rf"{CPU}|page faults"
SYNCS = r"flush|fsync|fdatasync|sync_file|wal_sync"
DISK = rf"{WRITING}|bytes written|write calls|{CPU}|voluntary"
SERVER = "oltp --set rows=20000 --set steady=false --set trial=300ms"
EXT4 = "--set fs=ext4 --set steady=false"

BUILDS = {
    "plain": "-O2",
    "unoptimised": "-O0",
    "trapping": "-O2 -ftrapv",
    "calling": "-O2 -fno-builtin",
    "sanitised": "-O2 -fsanitize=address",
}
FILES = {
    "text": "naïve café über straße 東京 word\n" * 100_000,
    "slices.sh": "s=$(head -n 100 text); for ((i = 0; i < 3000; i++)); do c=${s:i:1}; done",
    "objects.py": "for i in range(300000): x = {i: (str(i), [i])}",
    "lines.py": "for i in range(30000): print(i)",
    "garbage.js": "let a = []; for (let i = 0; i < 3e6; i++) a[i % 30000] = {i, b: [i]};",
    "loop.js": "let x = 1; for (let i = 0; i < 5e6; i++) x = (x * 31 + i) | 0;",
    "Loop.java": "class Loop { static int mix(int x) { for (int i = 0; i < 1000; i++) x = x * 31 + i; return x; }"
    "public static void main(String[] a) { int x = 1; for (int i = 0; i < 20000; i++) x = mix(x); } }",
    "trees.go": "package main\ntype T struct{ l, r *T }\n"
    "func grow(n int) *T { if n == 0 { return nil }; return &T{grow(n - 1), grow(n - 1)} }\n"
    "var kept, last *T\nfunc main() { kept = grow(17); for i := 0; i < 1000; i++ { last = grow(10) } }",
}


def commands(one: str, other: str) -> str:
    return f"command -a 'cmd={one}' -b 'cmd={other}'"


def with_variable(command: str, variable: str, values: str) -> str:
    one, other = values.split()
    return f"command --set 'cmd={command}' -a env.{variable}={one} -b env.{variable}={other}"


JAVA = "java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"
CASES = {
    "no optimisation": Case(commands("./plain fold", "./unoptimised fold"), r"^fold", CPU),
    "overflow traps": Case(commands("./plain fold", "./trapping fold"), r"__(add|mul)v", CPU),
    "no built-ins": Case(commands("./plain distance", "./calling distance"), r"fabs|^distance", CPU),
    "address sanitiser": Case(commands("./plain small", "./sanitised small"), r"asan|sanitizer", FAULTS),
    "mmap threshold": Case(
        with_variable("./plain large", "MALLOC_MMAP_THRESHOLD_", "1000000 4096") + " --set env.MALLOC_TOP_PAD_=0",
        r"fault",
        CPU,
    ),
    "wc's locale": Case(with_variable("wc -w text", "LC_ALL", "C C.UTF-8"), r"mbrtowc|gconv|isw|mbsinit", CPU),
    "bash's locale": Case(with_variable("bash slices.sh", "LC_ALL", "C C.UTF-8"), r"mbr?(len|towc)|mbstr|gconv", CPU),
    "Go's collector": Case(
        with_variable("./trees", "GOGC", "400 5"),
        r"runtime\..*(gc|GC|scan|mark|grey|findObj|wbBuf)",
        rf"{FAULTS}|voluntary",
    ),
    "Node's young space": Case(
        commands("node --min-semi-space-size=64 garbage.js", "node --max-semi-space-size=1 garbage.js"),
        r"Scaveng|Mark|Sweep",
        rf"{FAULTS}|voluntary",
    ),
    "Node without a JIT": Case(
        commands("node loop.js", "node --jitless loop.js"), r"Builtins_\w*(Handler|Interpreter)", CPU
    ),
    "Java without a JIT": Case(commands(f"{JAVA} Loop", f"{JAVA} -Xint Loop"), r"Interpreter", CPU),
    "Python's allocator": Case(
        with_variable("/usr/bin/python3 objects.py", "PYTHONMALLOC", "pymalloc malloc"), r"malloc|free", CPU
    ),
    "unbuffered Python": Case(
        commands("/usr/bin/python3 -E lines.py", "/usr/bin/python3 -E -u lines.py"), r"write", rf"{CPU}|read calls"
    ),
    "PostgreSQL's scans": Case(
        f"{SERVER} --set server=postgres --set tests=point-query "
        "-b db.enable_indexscan=off -b db.enable_bitmapscan=off",
        r"tup_returned|heap|Seq|ExecScan",
        rf"{CPU}|blks_hit",
    ),
    "PostgreSQL's commits": Case(
        f"{SERVER} --set server=postgres --set tests=update-one --vary db.synchronous_commit=off,on",
        SYNCS,
        rf"{DISK}|wal_write",
    ),
    "MariaDB's general log": Case(
        f"{SERVER} --set server=mariadb --set tests=point-query -b db.general_log=1", r"write|written|log", CPU
    ),
    "SQLite's cache": Case(
        f"{SERVER} --set server=sqlite --set tests=random-points -b db.cache_size=10",
        r"read calls|pread|filemap_read|copy_page|rep_movs",
        READING + f"|{CPU}",
    ),
    "SQLite's syncs": Case(
        f"{SERVER} --set server=sqlite --set tests=insert --vary db.synchronous=off,full", SYNCS, DISK
    ),
    "a synchronous mount": Case(f"fileio {EXT4} --set mode=write --set size=16m -b mount=sync", rf"{SYNCS}|jbd2", DISK),
    "journalled data": Case(
        f"fileio {EXT4} --set mode=randwrite --set size=16m -b mount=data=journal", r"jbd2|journal|bytes written", DISK
    ),
}


@contextlib.contextmanager
def disk_writer(directory: Path) -> Iterator[None]:
    flags = "--name=neighbour --rw=randwrite --bs=64k --size=256m --direct=1 --fsync=16 --time_based --runtime=1d"
    writer = subprocess.Popen(
        ["fio", *flags.split(), f"--directory={directory}", "--thread"], stdout=subprocess.DEVNULL
    )
    try:
        yield
    finally:
        writer.terminate()
        writer.wait()


def said(comparison: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """The first clues, and the rest of what the report's first three lines say."""
    parts = [part["part"] for part in (comparison["time"] or {}).get("parts", [])]
    functions = [f"{own['symbol']} in {own['file']} under {own['caller']}" for own in comparison["profile"][:3]]
    return [clue["counter"] for clue in comparison["clues"][:3]], parts + functions


def score(directory: Path) -> None:
    found, false = 0, 0
    for name, case in CASES.items():
        flags = [f"--set=dir={directory}", "--set=profile=true", "--rounds=10"]
        first = abperf(*shlex.split(case.arguments), *flags).report["comparisons"][0]
        clues, others = said(first)
        is_found = any(re.search(case.cause, own) for own in clues + others)
        is_false = any(not re.search(f"{case.cause}|{case.effects}", clue) for clue in clues[:1])
        found, false = found + is_found, false + is_false
        marks = ("found" if is_found else "MISSED") + (", FALSE CLUE" if is_false else "")
        print(f"{name}: {first['verdict']} {first['ratio']:.2f}, {marks}: {clues} {others}"[:400], flush=True)
    print(f"found {found} of {len(CASES)}, with {false} false first clues", flush=True)


def unseen() -> None:
    """Twenty real causes on a quiet machine, and then beside a CPU hog and a disk writer."""
    with scratch(".") as directory:
        directory.chmod(0o755)
        for name, text in FILES.items():
            (directory / name).write_text(text)
        for name, flags in BUILDS.items():
            output(["cc", *flags.split(), ROOT / "bench/cases/flags.c", "-lm", "-o", directory / name])
        output(["javac", directory / "Loop.java"])
        output(["go", "build", "-o", directory / "trees", directory / "trees.go"])
        score(directory)
        with hog(True), disk_writer(directory):
            score(directory)
