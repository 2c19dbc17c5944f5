"""Whether identical servers under `serve` are told apart by chance more often than they should be."""

import math
import statistics

from tools import ROOT, abperf, scratch

# Each load lasts about a second, so a pilot and three rounds take about 8 s.
REDIS_LOAD = "redis-benchmark -h 127.0.0.1 -p 16379 -t set -r 100000 -P 16 -n 500000"
NGINX_LOAD = "wrk -t 1 -c 16 -d 1s -H 'Accept-Encoding: gzip' http://127.0.0.1:18080/"


def identical(example: str, keys: list[str], repeats: int) -> None:
    """Compares an example's server with itself, and counts the intervals that miss 1."""
    text = (ROOT / "examples" / example).read_text()
    flags = [word for key in [*keys, "profile=false"] for word in ("--set", key)]
    with scratch(".") as directory:
        (directory / example).write_text(text[text.index("[[workload]]") :])
        results = [
            abperf(str(directory / example), *flags, "-a", "name=a", "-b", "name=b", "--rounds=3")
            for _ in range(repeats)
        ]
    missed = sum(not result.ratio.holds(1) for result in results)
    width = statistics.median(math.expm1(result.ratio.half_width) for result in results)
    seconds = statistics.median(result.seconds for result in results)
    print(
        f"{missed} of {repeats} missed 1; the median interval is ±{width:.1%}, and an experiment took {seconds:.0f} s"
    )


def identical_redis(repeats: int = 40) -> None:
    """Intervals that miss 1 for identical Redis servers under redis-benchmark, in experiments of 3 rounds."""
    identical("redis.toml", ["env.APPENDONLY=no", f"cmd={REDIS_LOAD}"], repeats)


def identical_nginx(repeats: int = 40) -> None:
    """Intervals that miss 1 for identical nginx servers under wrk, in experiments of 3 rounds."""
    identical("nginx.toml", [f"cmd={NGINX_LOAD}"], repeats)
