"""Each --json output still has every field of its kept sample, with the same type."""

import json
import os
from pathlib import Path

from harness import ClusterTest, main, program

SAMPLES = Path(__file__).resolve().parent / "samples"
MACHINES = Path(program("test_topology")).parent / "machines"
COMMANDS = {
    "bench": ["-n", "2", "-b", "8", "-e", "8", "--iterations", "1"],
    "info": [],
    "plan": ["--hosts", "2", "--ranks-per-host", "2"],
    "probe": ["-n", "2"],
    "status": [],
    "topo": ["--input", str(MACHINES / "shared.xml")],
}


def fields(value, path=""):
    """Each field's path and type. Null and an empty list tell nothing of what they might hold."""
    if path.endswith(".facts"):  # their names depend on the device
        return {(path, "object")}
    if isinstance(value, dict):
        return set().union(*(fields(item, f"{path}.{key}") for key, item in value.items()))
    if isinstance(value, list):
        return set().union(*(fields(item, f"{path}[]") for item in value)) | {(path, "list")}
    names = {bool: "boolean", int: "number", float: "number", str: "string"}
    return {(path, names.get(type(value)))}


def lost(sample, output):
    today = fields(output)
    paths = {path for path, _ in today}
    return {
        (path, kind)
        for path, kind in fields(sample) - today
        if (path, None) not in today
        and (kind is not None or path not in paths)
        and (
            "[]" not in path or any(other.startswith(path.split("[]")[0] + "[]") for other in paths)
        )
    }


class Outputs(ClusterTest):
    def test_no_field_has_gone_or_changed_its_type(self):
        host = self.cluster.add_host()
        self.cluster.launch([program("trainer"), "allreduce", "4", "100"], [host] * 2).expect(
            "training"
        )
        for command, options in COMMANDS.items():
            with self.subTest(command=command):
                output = host.shell(
                    f"{program('convoke_tool')} {command} {' '.join(options)} --json 2>/dev/null"
                )
                sample = SAMPLES / f"{command}-{json.loads(output)['format_version']}.json"
                if os.environ.get("UPDATE_BASELINE") == "1":
                    sample.write_text(output)
                self.assertEqual(lost(json.loads(sample.read_text()), json.loads(output)), set())

    def test_a_lost_or_retyped_field_is_noticed(self):
        sample = {"a": 1, "b": [{"c": "x"}], "d": None}
        self.assertEqual(lost(sample, {"a": 1.5, "b": [], "d": 2, "e": 0}), set())
        self.assertEqual(
            lost(sample, {"a": "1", "b": [{"f": 0}]}),
            {(".a", "number"), (".b[].c", "string"), (".d", None)},
        )


if __name__ == "__main__":
    main()
