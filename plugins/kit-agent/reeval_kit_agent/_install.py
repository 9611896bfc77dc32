"""The recipe that installs an agent from its maker's npm package."""

import shlex
from collections.abc import Mapping, Sequence

from reeval_core.protocols import Install

# A package's own install scripts are left out: they write outside the prefix, or start the agent.
_SCRIPT = """\
set -eu
lacks() {{
  echo "Installing {name} needs Node.js {node} or newer with npm, but $1." \\
    "Use a base image that has it, such as node:24-bookworm. With bubblewrap, put it on PATH:" \\
    "bubblewrap(read_only=[the folder that holds bin/node])." >&2
  exit 1
}}
for tool in node npm; do command -v $tool >/dev/null || lacks "there is no $tool on PATH"; done
node -e 'process.exit(process.versions.node.localeCompare("{node}", "en", {{numeric: true}}) < 0 ? 1 : 0)' ||
  lacks "this is $(node --version)"
mkdir -p "$PREFIX/bin"
npm install --prefix "$PREFIX" --cache "$PREFIX/.downloads" --ignore-scripts --no-package-lock --no-audit \\
  --no-fund --no-update-notifier --loglevel=error {packages}
cd "$PREFIX"
rm -rf .downloads
link() {{
  program=$1
  shift
  for file; do
    if [ -f "$file" ]; then chmod +x "$file"; ln -s "../$file" "bin/$program"; return; fi
  done
  echo "The package of {name} has no $program program for $(uname -sm)." >&2
  exit 1
}}
"""


def npm_install(
    name: str,
    version: str,
    package: str,
    programs: Mapping[str, Sequence[str]],
    *,
    node: str = "18",
    also: Sequence[str] = (),
    unpack: str = "",
) -> Install:
    """Install `package` at this version, with the packages in `also`, on Node.js `node` or newer.

    `programs` maps each name to put on `PATH` to patterns under `node_modules`; the first file that
    matches is the program. `unpack` is shell text that runs in the prefix before that.
    """
    lines = [_SCRIPT.format(name=name, node=node, packages=shlex.join([f"{package}@{version}", *also])) + unpack]
    for program, patterns in programs.items():
        lines.append(" ".join(["link", program, *(f"node_modules/{pattern}" for pattern in patterns)]))
    return Install(name, version, "\n".join(lines) + "\n")
