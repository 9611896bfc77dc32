"""The attempts with no framework and no shell on the host: bare.py ATTEMPTS AT_ONCE WAIT [IMAGE]."""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

attempts, at_once, wait, image = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), sys.argv[4:]


def run(*argv, check=True, **options):
    return subprocess.run(argv, capture_output=True, text=True, check=check, **options)


def in_folder():
    with tempfile.TemporaryDirectory(prefix="bare-") as folder:
        run("ls", cwd=folder)
        with open(f"{folder}/greet.js", "w") as file:
            file.write("hello\n")
        return run("grep", "-q", "hello", "greet.js", cwd=folder, check=False)


def in_container():
    name = run("docker", "run", "-d", "--network=none", "-w", "/work", *image, "sleep", "600").stdout.strip()
    try:
        run("docker", "exec", name, "ls")
        run("docker", "exec", "-i", name, "sh", "-c", "cat > greet.js", input="hello\n")
        return run("docker", "exec", name, "grep", "-q", "hello", "greet.js", check=False)
    finally:
        run("docker", "rm", "-f", name)


def attempt(number):
    if wait:
        time.sleep(wait)
    grep = in_container() if image else in_folder()
    results.write(f"{json.dumps({'attempt': number, 'passed': grep.returncode == 0})}\n".encode())


with open("results.jsonl", "ab", buffering=0) as results, ThreadPoolExecutor(at_once) as pool:
    list(pool.map(attempt, range(attempts)))
    os.fsync(results.fileno())
