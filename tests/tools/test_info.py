"""convoke info."""

import json
import unittest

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


if __name__ == "__main__":
    unittest.main()
