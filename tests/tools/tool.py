"""Starts the convoke command, in an environment that no launcher has touched."""

import json
import os
import subprocess
import tempfile

TOOL = os.environ["TOOL"]
CONFIG = tempfile.TemporaryDirectory()  # for the secret file
PATIENCE = 120  # seconds, which only a failing test waits out


def environment(**variables):
    kept = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
    return {"PATH": os.environ["PATH"], "XDG_CONFIG_HOME": CONFIG.name, **kept, **variables}


def start(*arguments, program=TOOL, env=None, **options):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        [program, *map(str, arguments)],
        env=environment(**env or {}),
        text=True,
        **streams | options,
    )


def finish(process, stdin_text=None):
    with process:
        try:
            output, errors = process.communicate(stdin_text, timeout=PATIENCE)
        finally:
            process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def convoke(*arguments, **options):
    return finish(start(*arguments, **options))


def report(result):
    assert result.returncode == 0, result
    return json.loads(result.stdout)
