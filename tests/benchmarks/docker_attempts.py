"""Times Docker attempts in reeval beside a bare script that does the same work.

Each attempt starts a fresh container, runs `ls`, writes greet.js, runs one `grep`, puts its result on disk and
removes the container. Both sides run as a process of their own, in turns, after a round that warms the caches.
Source .ci/engines.sh first, or name another image with --image.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BARE = """
import json, subprocess, sys
from concurrent.futures import ThreadPoolExecutor

image, attempts, at_once = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])

def docker(*args, check=True, **options):
    return subprocess.run(["docker", *args], capture_output=True, text=True, check=check, **options)

def attempt(number):
    name = docker("run", "-d", "--network=none", "-w", "/work", image, "sleep", "600").stdout.strip()
    try:
        docker("exec", name, "ls")
        docker("exec", "-i", name, "sh", "-c", "cat > greet.js", input="hello")
        passed = docker("exec", name, "grep", "-q", "hello", "greet.js", check=False).returncode == 0
    finally:
        docker("rm", "-f", name)
    result = {"outcome": "pass" if passed else "fail"}
    with open(f"result-{number}.json", "w") as file:
        json.dump(result, file)
    return result

with ThreadPoolExecutor(at_once) as pool:
    print(json.dumps({"attempts": list(pool.map(attempt, range(attempts)))}))
"""

EVAL = """
from reeval_core import evaluate

@evaluate("creates greet.js")
def _(c):
    c.send("Create greet.js.")
    assert c.exec("grep -q hello greet.js")
"""


def timed(argv, folder, attempts):
    began = time.perf_counter()
    done = subprocess.run([sys.executable, *argv], cwd=folder, capture_output=True, text=True)
    elapsed = time.perf_counter() - began
    if done.returncode or [a["outcome"] for a in json.loads(done.stdout)["attempts"]] != ["pass"] * attempts:
        sys.exit(f"Not every attempt passed:\n{done.stdout}\n{done.stderr}")
    return elapsed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image", default="reeval-test-base:local")
    parser.add_argument("--attempts", type=int, default=20)
    parser.add_argument("--at-once", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    attempts, at_once = str(args.attempts), str(args.at_once)
    sides = {
        "bare script": ["-c", BARE, args.image, attempts, at_once],
        "reeval": ["-m", "reeval_core", "run", "--json", "--runs", attempts, "--concurrency", at_once],
    }
    config = {
        "harness": {"kind": "fake", "script": [[{"exec": "ls"}, {"write": {"greet.js": "hello"}}]]},
        "environment": {"name": "box", "sandbox": {"kind": "docker", "image": args.image}},
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "evals").mkdir()
        Path(folder, "evals/greet.eval.py").write_text(EVAL)
        Path(folder, "reeval.yaml").write_text(json.dumps(config))
        rounds = [[timed(argv, folder, args.attempts) for argv in sides.values()] for _ in range(args.rounds + 1)]
    print(f"{attempts} Docker attempts, {at_once} at once, all passed; medians of {args.rounds} rounds")
    medians = []
    for name, times in zip(sides, zip(*rounds[1:], strict=True), strict=True):
        medians.append(statistics.median(times))
        print(f"{name:12} {medians[-1]:6.2f} s  ({min(times):.2f} to {max(times):.2f})")
    print(f"{'ratio':12} {medians[1] / medians[0]:6.2f}")


if __name__ == "__main__":
    main()
