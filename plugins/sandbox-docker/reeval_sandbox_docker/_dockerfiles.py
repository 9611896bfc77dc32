"""Dockerfiles as text: the one that adds our layers, and a company's CA in any of them."""

import json
import re
from collections.abc import Iterator, Sequence
from importlib import resources

from reeval_core.protocols import Install

PYTHON = "/opt/reeval/python"
PREFIX = "/opt/reeval/agent"
TRUST = "/opt/reeval/trust"

_CA_VARIABLES = (
    *("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"),
    *("PIP_CERT", "REQUESTS_CA_BUNDLE", "CARGO_HTTP_CAINFO"),
)


def our_layers(
    source: str, steps: Sequence[str], agent: Install | None, variables: Sequence[str], account: Sequence[str]
) -> str:
    """The user's steps come first, as they may supply what the rest needs. `account` is for `account.sh`."""
    lines = [f"FROM {source}", "USER 0:0", *(f"ARG {name}" for name in variables)]
    lines += [_run("-ec", step) for step in steps]
    lines.append(_run("-ec", _script("python.sh"), "sh", PYTHON))
    if agent:
        install = f'export PREFIX={PREFIX}; mkdir -p "$PREFIX"; sh -c "$1"; chmod -R a+rX,go-w "$PREFIX"'
        lines += [_run("-ec", install, f"{agent.name} {agent.version}", agent.script), f"ENV PATH={PREFIX}/bin:$PATH"]
    lines.append(_run("-ec", _script("account.sh"), "sh", *account))
    return "\n".join(lines) + "\n"


def _run(*args: str) -> str:
    return f"RUN {json.dumps(['/bin/sh', *args], ensure_ascii=False)}"


def _script(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def trusting(text: str, trust_image: str) -> str:
    """Give every stage the certificates in `trust_image`. An ARG lasts only for the build, unlike an ENV."""
    added = [
        f"COPY --from={trust_image} / {TRUST}/",
        f"ARG APT_CONFIG={TRUST}/apt.conf",
        *(f"ARG {name}={TRUST}/ca.pem" for name in _CA_VARIABLES),
    ]
    lines = text.split("\n")
    for end in reversed(list(stage_starts(lines))):
        lines[end + 1 : end + 1] = added
    return "\n".join(lines)


def stage_starts(lines: Sequence[str]) -> Iterator[int]:
    """The index of the last line of each FROM instruction. Continued lines and here-documents hold none."""
    escape = "`" if any(re.match(r"#\s*escape\s*=\s*`", line, re.I) for line in lines[:3]) else "\\"
    instruction = ""
    open_documents: list[str] = []
    for index, line in enumerate(line.strip() for line in lines):
        if open_documents:
            if line == open_documents[0]:
                del open_documents[0]
        elif line and not line.startswith("#"):
            instruction += f"{line.removesuffix(escape)} "
            if not line.endswith(escape):
                if re.match(r"FROM\s", instruction, re.I):
                    yield index
                named = re.findall(r"""(?<=\s)\d*<<-?["']?([\w.-]+)["']?(?=\s)""", instruction)
                # `1 <<2` inside a quoted command opens nothing, and nothing closes it.
                open_documents = [word for word in named if word in map(str.strip, lines[index + 1 :])]
                instruction = ""
