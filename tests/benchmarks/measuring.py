"""Runs the sides of a row in turns, each as a process of its own, and keeps what each round cost."""

import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

PASSED_ON = ("PATH", "LANG", "TMPDIR", "DOCKER_HOST")


class Failed(Exception):
    """A side did not do its work, so its time means nothing."""


class Unavailable(Exception):
    """A side can't run on this machine."""


@dataclass(frozen=True)
class Work:
    """Attempts in temporary folders or, with `image`, in containers. Each waits for `wait` seconds."""

    attempts: int = 1
    at_once: int = 4
    wait: float = 0
    image: str | None = None


@dataclass(frozen=True)
class Sample:
    seconds: float
    cpu_seconds: float | None = None
    megabytes: float | None = None


@dataclass(frozen=True)
class Side:
    """`run(work, folder)` does one round in an empty folder. A `slow` side gets only one."""

    label: str = field(compare=False)
    run: Callable
    work: Work = Work()
    slow: bool = False


@dataclass
class Results:
    """For each side's label, its samples or the reason why it has none."""

    samples: dict[str, list[Sample]] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)


def in_turns(sides, folder, rounds, earlier):
    """Round 0 is one untimed attempt, which warms bytecode, images and the page cache.

    `earlier` collects each side's samples, so that a later row with the same side needn't run it again.
    """
    results = Results({side.label: earlier[side] for side in sides if side in earlier})
    sides = [side for side in sides if side not in earlier]
    for number in range(rounds + 1):
        for index, side in enumerate(sides):
            if side.label in results.absent or (side.slow and number > 1):
                continue
            place = folder / f"side-{index}" / f"round-{number}"
            place.mkdir(parents=True)
            try:
                sample = side.run(side.work if number else replace(side.work, attempts=1, wait=0), place)
            except Unavailable as reason:
                results.absent[side.label] = str(reason)
            except Failed as failure:
                raise Failed(f"{side.label}: {failure}") from None
            else:
                if number:
                    results.samples.setdefault(side.label, []).append(sample)
    earlier.update({side: results.samples[side.label] for side in sides if side.label in results.samples})
    return results


def home(folder):
    """The HOME that a side's rounds share. It starts empty."""
    path = folder.parent / "home"
    path.mkdir(exist_ok=True)
    return path


def variables(folder):
    return {**{name: os.environ[name] for name in PASSED_ON if name in os.environ}, "HOME": str(home(folder))}


def timed(argv, folder, **extra_variables):
    """Run a command to its end, with its output in the folder's `output` file."""
    env = {**variables(folder), **extra_variables}
    with open(folder / "output", "wb") as output:
        began = time.perf_counter()
        with subprocess.Popen(
            list(map(str, argv)), cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - began
            process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise Failed(f"exit status {process.returncode}\n{_last_output(folder)}")
    # A child's peak starts at its parent's, so this process imports and holds little.
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Sample(seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6)


def require_passes(passes, attempts, folder):
    """`passes` has one flag for each attempt that the side left on disk."""
    counts = Counter(passes)
    if counts != {True: attempts}:
        found = f"{counts[True]:,} of {attempts:,} attempts passed, and {counts.total():,} are on disk"
        raise Failed(f"{found}\n{_last_output(folder)}")


def _last_output(folder):
    return (folder / "output").read_text(errors="replace")[-3000:].rstrip()
