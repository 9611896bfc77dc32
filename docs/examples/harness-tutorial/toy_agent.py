"""A command-line agent with no model: `python toy_agent.py SCRIPT TURN`, with the prompt on stdin.

It follows a script of `exec`, `reply` and `error` steps, and prints a line of JSON for each.
"""

import json
import subprocess
import sys


def report(**line: object) -> None:
    print(json.dumps(line), flush=True)


def main() -> None:
    script, turn = json.loads(sys.argv[1]), int(sys.argv[2])
    sys.stdin.buffer.read()
    for step in script[min(turn, len(script) - 1)]:
        if "exec" in step:
            done = subprocess.run(step["exec"], shell=True, capture_output=True, errors="replace")
            report(ran=step["exec"], printed=done.stdout, code=done.returncode)
        elif "reply" in step:
            report(said=step["reply"])
        else:
            sys.exit(step.get("error", f"the toy agent can't do this: {step}"))


if __name__ == "__main__":
    main()
