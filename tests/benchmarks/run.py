"""Times reeval beside its peers and a bare script, and says which targets are met. See docs/performance.md.

Exit status: 1 if a side failed at its work, 3 if a target was missed.
"""

import argparse
import os
import platform
import statistics
import sys
import tempfile
import time
from pathlib import Path

from measuring import Failed, Unavailable
from rows import median_seconds, rows

MET, MISSED, FAILED = "met", "MISSED", "FAILED"


def main():
    options = _options()
    table = rows(scale=options.scale, image=options.image, with_peers=not options.no_peers)
    began = time.monotonic()
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} CPUs, Python {platform.python_version()}"
    print(f"{machine}, load {os.getloadavg()[0]:.1f}")
    lines = []
    # Nothing is removed until the end, so that no round pays for clearing up after another.
    with tempfile.TemporaryDirectory(prefix="reeval-bench-") as folder:
        for name in dict.fromkeys(options.names or table):
            lines += _run_row(table[name], Path(folder, name), options)
    print("\n| Work | Medians | Measure | Target | Reached | Verdict |\n|---|---|---|---|---|---|")
    for line in lines:
        print(f"| {' | '.join(line)} |")
    verdicts = [line[-1] for line in lines]
    print(f"\n{verdicts.count(MET)} of {len(verdicts)} targets met; the run took {time.monotonic() - began:.0f} s.")
    return 1 if FAILED in verdicts else 3 if MISSED in verdicts else 0


def _options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"the rows to run: {', '.join(rows())} (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="timed rounds; slow sides get one (default: 3)")
    parser.add_argument("--no-peers", action="store_true", help="leave out inspect-ai and harbor")
    parser.add_argument("--scale", type=float, default=1, help="shrink sizes and waits to this fraction")
    parser.add_argument("--image", default="reeval-test-base:local", help="for Docker (default: %(default)s)")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.names if name not in rows()]:
        parser.error(f"there is no row {unknown[0]!r}. Choose from: {', '.join(rows())}.")
    if options.rounds < 1 or not 0 < options.scale <= 1:
        parser.error("--rounds must be 1 or more, and --scale above 0 and at most 1.")
    return options


def _run_row(row, folder, options):
    """Print the row's figures, and return its lines for the closing table."""
    print(f"\n{row.title}", flush=True)
    try:
        results = row.measure(folder, options.rounds)
    except Failed as failure:
        print(f"  {FAILED}: {failure}", flush=True)
        return [[row.title, "", t.subject, f"{t.relation} {t.bound}", "", FAILED] for t in row.targets]
    for label, samples in results.samples.items():
        print(f"  {label:24}{_costs(samples)}")
    for label, reason in results.absent.items():
        print(f"  {label:24}did not run: {reason}")
    lines = []
    for target in row.targets:
        bound = f"{target.relation} {target.bound}"
        medians, reached, verdict = _judge(target, results, scaled_down=row.scales and options.scale < 1)
        print(f"  {target.subject}: {reached or 'unknown'} ({bound}): {verdict}", flush=True)
        lines.append([row.title, medians, target.subject, bound, reached, verdict])
    return lines


def _costs(samples):
    seconds = [sample.seconds for sample in samples]
    spread = f"median of {len(seconds)}, {min(seconds):.3f} to {max(seconds):.3f}" if samples[1:] else "one round"
    costs = f"{median_seconds(samples):8.3f} s  {f'({spread})':35}"
    if samples[0].megabytes is None:
        return costs.rstrip()
    cpu, peak = statistics.median(s.cpu_seconds for s in samples), max(s.megabytes for s in samples)
    return f"{costs}{cpu:7.2f} s CPU {peak:5.0f} MB"


def _judge(target, results, *, scaled_down):
    try:
        figure = target.figure(results)
    except Unavailable as reason:
        return "", "", f"no verdict: {reason}"
    verdict = "no verdict: scaled down" if scaled_down else MET if target.holds(figure) else MISSED
    if not target.base:
        return "", f"{figure:.0f}", verdict
    medians = " ÷ ".join(f"{median_seconds(results.samples[label]):.3g} s" for label in (target.side, target.base))
    return medians, f"{figure:.2f}", verdict


if __name__ == "__main__":
    sys.exit(main())
