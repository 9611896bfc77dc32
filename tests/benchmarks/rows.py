"""What is compared, and the targets."""

import operator
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import large_repository as large
import sides
from measuring import Side, Unavailable, Work, in_turns

REEVAL, BARE, INSPECT, HARBOR = "reeval", "bare script", "inspect-ai", "harbor"

_HOLDS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


@dataclass(frozen=True)
class Target:
    """A bound on `side`'s median time over `base`'s or, without a base, on its highest peak of memory."""

    side: str
    base: str | None
    relation: str
    bound: float

    @property
    def subject(self):
        return f"{self.side} ÷ {self.base}" if self.base else f"peak MB of {self.side}"

    def figure(self, results):
        for label in (self.side, self.base):
            if label in results.absent:
                raise Unavailable(f"{label} did not run")
        samples = results.samples
        if self.base:
            return median_seconds(samples[self.side]) / median_seconds(samples[self.base])
        return max(sample.megabytes for sample in samples[self.side])

    def holds(self, figure):
        return _HOLDS[self.relation](figure, self.bound)


@dataclass(frozen=True)
class Row:
    """`measure(folder, rounds)` gives its results. A row that is scaled down has no verdict."""

    title: str
    measure: Callable
    targets: list[Target]
    scales: bool = True


def median_seconds(samples):
    return statistics.median(sample.seconds for sample in samples)


def rows(*, scale=1, image=None, with_peers=True):
    earlier = {}

    def scaled(count):
        return max(2, round(count * scale))

    def peer(run):
        return run if with_peers else _left_out

    def turns(*compared, times=1):
        return lambda folder, rounds: in_turns(compared, folder, rounds * times, earlier)

    one, many, most = Work(), Work(scaled(2000)), Work(scaled(20_000))
    docker = Work(scaled(20), image=image)
    crowd = Work(scaled(200), at_once=scaled(200), wait=5 * scale)
    files = scaled(20_000)
    tracked = max(scaled(50_000), 1000)  # A smaller workspace gets no image.
    smaller, alone = "a tenth as many", "one attempt"
    return {
        "attempts": Row(
            f"{many.attempts:,} fake attempts",
            turns(
                Side(REEVAL, sides.reeval, many),
                Side(BARE, sides.bare, many),
                Side("with shell and files", sides.least, many),
                Side(INSPECT, peer(sides.inspect), many, slow=True),
            ),
            [Target(INSPECT, REEVAL, "at least", 8), Target(REEVAL, BARE, "at most", 2)],
        ),
        "growth": Row(
            f"{most.attempts:,} fake attempts",
            turns(Side(smaller, sides.reeval, many), Side(REEVAL, sides.reeval, most, slow=True)),
            [Target(REEVAL, smaller, "at most", 11), Target(REEVAL, None, "under", 150)],
        ),
        "one": Row(
            "One attempt, whole process",
            turns(
                Side(REEVAL, sides.reeval, one), Side(BARE, sides.bare, one), Side(INSPECT, peer(sides.inspect), one)
            ),
            [Target(INSPECT, REEVAL, "at least", 8)],
            scales=False,
        ),
        "help": Row(
            "`--help`, all plugins installed",
            turns(
                Side(REEVAL, sides.reeval_help),
                Side(BARE, sides.bare_help),
                Side(HARBOR, peer(sides.harbor_help)),
                times=2,
            ),
            [Target(HARBOR, REEVAL, "at least", 5)],
            scales=False,
        ),
        "docker": Row(
            f"{docker.attempts:,} Docker attempts",
            turns(
                Side(REEVAL, sides.reeval, docker),
                Side(BARE, sides.bare, docker),
                Side(HARBOR, peer(sides.harbor), docker, slow=True),
            ),
            [Target(REEVAL, BARE, "at most", 1.3), Target(HARBOR, REEVAL, "at least", 4)],
        ),
        "waiting": Row(
            f"{crowd.attempts:,} attempts at once, each waiting {crowd.wait:g} s",
            turns(
                Side(REEVAL, sides.reeval, crowd),
                Side(alone, sides.reeval, Work(wait=crowd.wait), slow=True),
                Side(BARE, sides.bare, crowd, slow=True),
            ),
            [Target(REEVAL, alone, "at most", 1.5)],
        ),
        "diff": Row(
            f"A turn's diff, one of {files:,} files changed",
            partial(sides.large_workspace, files),
            [Target(REEVAL, "git", "at most", 2)],
        ),
        "repository": Row(
            f"A Docker attempt on {tracked:,} files",
            partial(large.measure, tracked, image, with_release=with_peers),
            [
                Target(REEVAL, large.BARE, "at most", 3),
                Target(large.RELEASED, REEVAL, "at least", 10),
                Target(REEVAL, None, "under", 150),
                Target(large.FIRST_RUN, None, "under", 150),
            ],
        ),
    }


def _left_out(work, folder):
    raise Unavailable("left out by --no-peers")
