"""convoke info."""

import json
import tempfile
import unittest
from pathlib import Path

from tool import convoke, report


class Info(unittest.TestCase):
    def test_json_holds_the_version_target_transports_and_settings(self):
        info = report(convoke("info", "--json", env={"CONVOKE_TIMEOUT": "30s"}))
        self.assertEqual(info["format_version"], 1)
        self.assertEqual(convoke("--version").stdout, f"convoke {info['version']}\n")
        self.assertTrue(info["simd_target"])
        self.assertEqual(list(info["transports"]), ["shm", "tcp", "verbs", "fabric"])
        for name in ("shm", "tcp"):
            self.assertEqual(info["transports"][name], {"usable": True, "problem": None})
        self.assertEqual(info["settings"]["CONVOKE_TIMEOUT"]["value"], "30s")
        self.assertIsNone(info["settings"]["CONVOKE_EXACT"]["value"])

    def test_text_shows_every_setting_but_no_secret(self):
        text = convoke("info", env={"CONVOKE_SECRET": "open-sesame"}).stdout
        self.assertRegex(text, r"shm +usable")
        self.assertNotIn("open-sesame", text)
        for name in report(convoke("info", "--json"))["settings"]:
            self.assertIn(name, text)

    def test_a_bad_setting_is_reported_and_does_not_spoil_the_probes(self):
        result = convoke("info", "--json", env={"CONVOKE_PORTS": b"\xff"})
        info = json.loads(result.stdout)
        self.assertEqual(result.returncode, 1)
        self.assertTrue(info["settings"]["CONVOKE_PORTS"]["problem"])
        self.assertTrue(info["transports"]["tcp"]["usable"])

    def test_it_shows_the_job_that_a_program_would_join(self):
        env = {"PMI_RANK": "1", "PMI_SIZE": "3", "MPI_LOCALNRANKS": "1", "CONVOKE_STORE": "a:1"}
        env |= {"CONVOKE_JOB": "night", "CONVOKE_SECRET": "open-sesame"}
        job = {"launcher": "MPICH", "rank": 1, "size": 3, "store": "tcp://a:1", "problem": None}
        job |= {"name": "night", "has_secret": True, "secret_source": "CONVOKE_SECRET"}
        self.assertEqual(
            report(convoke("info", "--json", env=env))["job"],
            {**job, "size_source": "MPICH (PMI_SIZE)"},
        )
        self.assertRegex(
            convoke("info", env=env).stdout,
            r"launcher: MPICH\n +rank: +1\n +size: +3, from MPICH.*\n +store: +tcp://a:1\n"
            r" +name: +night\n +secret: +from CONVOKE_SECRET\n",
        )

    def test_it_fails_on_whatever_would_fail_a_job(self):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "broken.json").write_text("{")
            Path(folder, "others.json").write_text('{"version": 1, "hosts": ["some-other-host"]}')
            for env, cause in (
                ({"CONVOKE_RANK": "2", "CONVOKE_SIZE": "2"}, "less than the size"),
                ({"CONVOKE_RANK": "0", "CONVOKE_SIZE": "2"}, "set CONVOKE_STORE"),
                ({"RANK": "first", "WORLD_SIZE": "2"}, 'RANK is "first"'),
                ({"CONVOKE_INTERFACES": "absent0"}, "matches no interface"),
                ({"CONVOKE_TRANSPORTS": "verbs", "CONVOKE_RDMA_DEVICES": "absent0"}, "leaves no"),
                ({"CONVOKE_ADVERTISE": ",".join(f"a{i}" for i in range(999))}, "the limit is"),
                ({"CONVOKE_TOPOLOGY": f"{folder}/absent.json"}, "No such file"),
                ({"CONVOKE_TOPOLOGY": f"{folder}/broken.json"}, "broken.json"),
                ({"CONVOKE_TOPOLOGY": f"{folder}/others.json"}, "does not list this host"),
                ({"CONVOKE_SECRET_FILE": f"{folder}/absent"}, "absent does not exist"),
                ({"CONVOKE_TRACE": f"{folder}/absent/trace.json"}, "No such file"),
                ({"CONVOKE_STORE": f"file://{folder}/broken.json/meet"}, "Not a directory"),
            ):
                with self.subTest(cause):
                    result = convoke("info", env=env)
                    self.assertEqual(result.returncode, 1)
                    self.assertRegex(result.stdout, f"REFUSED: .*{cause}")

    def test_it_changes_no_file(self):
        with tempfile.TemporaryDirectory() as folder:
            env = {"CONVOKE_TRACE": "trace.json", "CONVOKE_STORE": f"file://{folder}/a/b"}
            self.assertEqual(convoke("info", env=env, cwd=folder).returncode, 0)
            env = {"XDG_CONFIG_HOME": folder, "CONVOKE_STORE": "a:1"}
            self.assertRegex(convoke("info", env=env).stdout, f"secret: +none, since .*{folder}")
            self.assertEqual(list(Path(folder).iterdir()), [])


if __name__ == "__main__":
    unittest.main()
