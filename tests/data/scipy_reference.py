"""Writes scipy.json: the values that abperf's statistics must reproduce, worked out by SciPy."""

import json
from pathlib import Path

import numpy as np
from scipy import stats


def case(rng: np.random.Generator, n: int, effect: float, alpha: float) -> dict[str, object]:
    drift = rng.lognormal(0, 0.2, n)
    x = np.round(1000 * drift * rng.lognormal(0, 0.05, n), 2)
    y = np.round(1000 * effect * drift * rng.lognormal(0, 0.05, n), 2)
    # The delta method in its matrix form, which abperf does not use.
    gradient = np.array([-1 / x.mean(), 1 / y.mean()])
    error = np.sqrt(gradient @ np.cov(x, y) @ gradient / n)
    ratio = y.mean() / x.mean()
    low, high = np.exp(stats.t.interval(1 - alpha, n - 1, np.log(ratio), error))
    p = 2 * stats.t.sf(abs(np.log(ratio)) / error, n - 1)
    upper = stats.ttest_1samp(x, 0).confidence_interval(1 - alpha).high
    trimmed = stats.trim_mean(x, 0.2)
    expected = [ratio, low, high, p, stats.tstd(x), np.median(x), upper, trimmed]
    return {"baseline": x.tolist(), "candidate": y.tolist(), "alpha": alpha, "expected": [float(e) for e in expected]}


def main() -> None:
    rng = np.random.default_rng(1)
    sizes, alphas = (2, 3, 10, 50, 1000, 10_000, 1_000_000), (0.05, 0.04, 0.002, 2e-5, 2e-7)
    critical = [[n, alpha, float(stats.t.isf(alpha / 2, n - 1))] for n in sizes for alpha in alphas]
    effects = ((1.0, 0.04), (0.9, 0.05), (3.0, 0.001))
    ratios = [case(rng, n, effect, alpha) for n in (2, 3, 10, 40) for effect, alpha in effects]
    Path(__file__).with_name("scipy.json").write_text(json.dumps({"critical": critical, "ratios": ratios}) + "\n")


if __name__ == "__main__":
    main()
