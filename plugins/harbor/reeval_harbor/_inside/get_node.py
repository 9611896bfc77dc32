"""Puts the official build of Node.js 24 into the folder that is its argument, while an image is built."""

from __future__ import annotations

import hashlib
import io
import os
import platform
import re
import sys
import tarfile
import urllib.request

_MACHINES = {"x86_64": "x64", "aarch64": "arm64"}


def _fetch(name: str) -> bytes:
    mirror = os.environ.get("NODEJS_ORG_MIRROR") or "https://nodejs.org/dist"
    with urllib.request.urlopen(f"{mirror.rstrip('/')}/latest-v24.x/{name}", timeout=60) as reply:
        data: bytes = reply.read()
    return data


def install(prefix: str) -> None:
    machine = _MACHINES.get(platform.machine(), platform.machine())
    listed = re.search(rf"^(\w+) +(node-v[\d.]+-linux-{machine})\.tar\.gz$", _fetch("SHASUMS256.txt").decode(), re.M)
    if not listed:
        raise ValueError(f"there is no build for {machine}")
    data = _fetch(f"{listed[2]}.tar.gz")
    if hashlib.sha256(data).hexdigest() != listed[1]:
        raise ValueError("the download doesn't match its checksum")
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(prefix)
    os.makedirs(f"{prefix}/bin", exist_ok=True)
    for program in ("node", "npm"):
        os.symlink(f"../{listed[2]}/bin/{program}", f"{prefix}/bin/{program}")


if __name__ == "__main__":
    try:
        install(sys.argv[1])
    except (OSError, ValueError, tarfile.TarError) as error:
        sys.exit(
            f"The task's image has no Node.js, which the agent needs, and it could not be fetched: {error}. "
            "Add it with install=[...], or name a mirror as NODEJS_ORG_MIRROR in build_env."
        )
