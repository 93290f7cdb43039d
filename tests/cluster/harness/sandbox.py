"""Keeps a test file inside namespaces of its own, with no way to a real network."""

import os
import shutil
import subprocess
import sys
import unittest
from typing import NoReturn

SKIPPED = 77  # the test's SKIP_RETURN_CODE in CTest
MARK = "HARNESS_SANDBOX"
TOOLS = ("unshare", "nsenter", "setpriv", "mount", "hostname", "ip", "tc", "nft")
PROBE = "ip link add name switch type bridge && ip link add type veth && mount -t sysfs sysfs /sys"


def is_inside() -> bool:
    return MARK in os.environ


def unshare_command() -> list[str]:
    as_root = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
    return ["unshare", *as_root, "--net", "--mount", "--uts"]


def obstacle() -> str | None:
    """Why this machine cannot hold a cluster, if it cannot."""
    missing = [tool for tool in TOOLS if shutil.which(tool) is None]
    if missing:
        return f"{', '.join(missing)} not found (install util-linux, iproute2 and nftables)"
    command = [*unshare_command(), "sh", "-c", PROBE]
    probe = subprocess.run(command, capture_output=True, text=True, check=False)
    return None if probe.returncode == 0 else probe.stderr.strip()


def enter() -> None:
    """Starts this script again inside the sandbox, unless it is there already."""
    if is_inside():
        return
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    reason = obstacle()
    if reason is not None:
        required = os.environ.get("CI") == "true"
        verdict = "failed" if required else "skipped"
        print(f"{verdict}: cannot make network namespaces: {reason}", file=sys.stderr)
        sys.exit(1 if required else SKIPPED)
    os.environ[MARK] = "1"
    os.execvp("unshare", [*unshare_command(), sys.executable, *sys.argv])


def main() -> NoReturn:
    """Runs the calling file's tests inside the sandbox. It takes unittest's arguments."""
    enter()
    result = unittest.main(verbosity=2, exit=False).result
    sys.exit(0 if result.wasSuccessful() and result.testsRun > 0 else 1)
