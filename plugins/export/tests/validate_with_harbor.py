"""Shows that Harbor's own validator accepts what `reeval export` writes.

    python plugins/export/tests/validate_with_harbor.py [PYTHON]

Run it where reeval is installed. PYTHON has the `harbor` package, and is this interpreter by default.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

EXPECTED = 6


def accepts(python, file):
    command = [python, "-m", "harbor.utils.trajectory_validator", str(file)]
    done = subprocess.run(command, env={**os.environ, "HARBOR_TELEMETRY": "0"}, capture_output=True, text=True)
    return done.returncode == 0, done.stderr


def main(python=sys.executable):
    with tempfile.TemporaryDirectory() as temporary:
        root = shutil.copytree(Path(__file__).with_name("sample"), Path(temporary, "sample"))
        reeval = [sys.executable, "-m", "reeval_core"]
        subprocess.run([*reeval, "run"], cwd=root, capture_output=True)  # Some of its attempts are meant to fail.
        subprocess.run([*reeval, "export", "--format", "atif", "--out", "out"], cwd=root, check=True)
        files = sorted(root.glob("out/*/*.json"))
        if len(files) != EXPECTED:
            sys.exit(f"expected {EXPECTED} trajectories, and found {len(files)}")
        for file in files:
            accepted, why = accepts(python, file)
            if not accepted:
                sys.exit(f"refused {file.name}:\n{why}")
            print(f"accepted {file.name}")
        spoiled = root / "spoiled.json"
        spoiled.write_text(json.dumps({**json.loads(files[0].read_bytes()), "surplus": 1}))
        accepted, why = accepts(python, spoiled)
        if accepted or "surplus" not in why:
            sys.exit(f"the validator let an unknown key through, so its word means nothing:\n{why}")
        print("refused a copy with an unknown key, as it should")


if __name__ == "__main__":
    main(*sys.argv[1:])
