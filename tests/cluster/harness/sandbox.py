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
BECOME_ANOTHER_USER = "setpriv --reuid=2000 --regid=2000 --clear-groups true"


def is_inside() -> bool:
    return MARK in os.environ


def unshare_command(several_users: bool) -> list[str]:
    """A plain user gets more users from its range in /etc/subuid, through Debian's uidmap."""
    others = ["--map-auto"] if several_users else []
    as_root = [] if os.geteuid() == 0 else ["--user", "--map-root-user", *others]
    return ["unshare", *as_root, "--net", "--mount", "--uts"]


def obstacle(several_users: bool) -> str | None:
    """Why this machine cannot hold a cluster, if it cannot."""
    missing = [tool for tool in TOOLS if shutil.which(tool) is None]
    if missing:
        return f"{', '.join(missing)} not found (install util-linux, iproute2 and nftables)"
    script = f"{PROBE} && {BECOME_ANOTHER_USER}" if several_users else PROBE
    command = [*unshare_command(several_users), "sh", "-c", script]
    probe = subprocess.run(command, capture_output=True, text=True, check=False)
    return None if probe.returncode == 0 else probe.stderr.strip()


def enter(several_users: bool = False) -> None:
    """Starts this script again inside the sandbox, unless it is there already."""
    if is_inside():
        return
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    reason = obstacle(several_users)
    if reason is not None:
        required = os.environ.get("CI") == "true"
        verdict = "failed" if required else "skipped"
        wanted = "network namespaces" + (" with several users" if several_users else "")
        print(f"{verdict}: cannot make {wanted}: {reason}", file=sys.stderr)
        sys.exit(1 if required else SKIPPED)
    os.environ[MARK] = "1"
    os.execvp("unshare", [*unshare_command(several_users), sys.executable, *sys.argv])


def main(*, several_users: bool = False) -> NoReturn:
    """Runs the calling file's tests inside the sandbox. It takes unittest's arguments."""
    enter(several_users)
    result = unittest.main(verbosity=2, exit=False).result
    sys.exit(0 if result.wasSuccessful() and result.testsRun > 0 else 1)
