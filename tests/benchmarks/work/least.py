"""The bare script, with the shell and the files that a fake attempt must have: least.py ATTEMPTS AT_ONCE."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

attempts, at_once = int(sys.argv[1]), int(sys.argv[2])
shell = shutil.which("sh")


def run(command, folder):
    return subprocess.run([shell, "-c", command], cwd=folder, capture_output=True, start_new_session=True)


def write(path):
    with open(path, "wb", buffering=0) as file:
        file.write(b"hello\n")


def attempt(number):
    home = tempfile.mkdtemp(prefix="least-")
    work, state, record = f"{home}/work", f"{home}.state", f"attempts/{number}"
    for folder in (work, state, record, f"{record}/logs"):
        os.mkdir(folder)
    run("ls", work)
    write(f"{work}/greet.js")
    write(f"{state}/snapshot")
    grep = run("grep -q hello greet.js", work)
    for name in ("transcript.jsonl", "changes.jsonl", "diff.patch", "logs/commands.log"):
        write(f"{record}/{name}")
    for folder in (state, home):
        shutil.rmtree(folder)
    results.write(f"{json.dumps({'attempt': number, 'passed': grep.returncode == 0})}\n".encode())


os.mkdir("attempts")
with open("results.jsonl", "ab", buffering=0) as results, ThreadPoolExecutor(at_once) as pool:
    list(pool.map(attempt, range(attempts)))
    os.fsync(results.fileno())
