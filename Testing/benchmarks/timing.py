"""What the benchmarks share: how a time is taken and how a result is printed."""

import time


def best_of(work, repeats=3):
    """The shortest wall time of `work()`, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def row(job, seconds, peer="", peer_seconds=None, note=""):
    """One line of a Markdown table: job, our time, the peer and its time, the ratio, a note."""
    beside = f"{peer}: {peer_seconds:.3g} s | {peer_seconds / seconds:.1f}x" if peer_seconds else f"{peer} |"
    print(f"| {job} | {seconds:.3g} s | {beside} | {note} |", flush=True)
