"""How a benchmark times its work, and prints a row."""

import time
from collections.abc import Callable
from statistics import median

# The machine's speed drifts, so all that is compared takes turns, this many times.
ROUNDS = 5


def timed_ms(work: Callable[[], object], runs: int) -> float:
    """The median, after one run that warms the caches."""
    times = []
    for _ in range(runs + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times[1:]) * 1000


def row(name: str, unit: str, values: list[float | None]) -> None:
    ours, *theirs = values
    cells = [f"{ours:9.1f} {unit:<3}"]
    cells += [f"{it:10.1f} ({it / ours:5.1f}×)" if it and ours else " " * 19 for it in theirs]
    print(f"{name:<52}", *cells, flush=True)
