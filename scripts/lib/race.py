"""Times commands in turn, round after round, so that a slow moment costs them all alike.

Usage: race.py ROUNDS LABEL COMMAND [LABEL COMMAND]...
It prints each median, and its ratio to the first command's. No shell is involved.
"""

import shlex
import statistics
import subprocess
import sys
import time


def milliseconds(command: list[str]) -> float:
    start = time.perf_counter()
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    elapsed = time.perf_counter() - start
    if done.returncode != 0:
        sys.exit(f"{shlex.join(command)} failed: {done.stderr.decode(errors='replace')}")
    return elapsed * 1000


def main() -> None:
    labels, commands = sys.argv[2::2], [shlex.split(text) for text in sys.argv[3::2]]
    count = int(sys.argv[1])
    warm_up = 1 if count <= 5 else 2
    rounds = [[milliseconds(command) for command in commands] for _ in range(warm_up + count)]
    medians = [statistics.median(times) for times in zip(*rounds[warm_up:])]
    for label, median in zip(labels, medians):
        ratio = f" ({median / medians[0]:.3g} ×)" if len(medians) > 1 else ""
        print(f"{label}\t{median:.1f}\tms{ratio}")


if __name__ == "__main__":
    main()
