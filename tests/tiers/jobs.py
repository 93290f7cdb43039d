"""What the tests of tiers and tori share."""

import json
import re
from collections import Counter

from harness import ClusterTest, program


class LayoutTest(ClusterTest):
    def describe(self, name="cluster.json", **members):
        """Writes a cluster file, and returns the setting that names it."""
        path = self.cluster.folder / name
        path.write_text(json.dumps({"version": 1, **members}))
        return {"CONVOKE_TOPOLOGY": path}

    def allreduce(self, placement, env, *arguments):
        """Returns the bytes sent from host to host, by their names, and each host's rack."""
        job = self.cluster.launch([program("traffic"), *map(str, arguments)], placement, env)
        sent, racks = Counter(), {}
        for host, output in zip(placement, job.check(), strict=True):
            for name, rack, size in re.findall(r"on (\S+) in rack (\d+): (\d+) bytes", output):
                racks[name] = int(rack)
                if name != host.name and int(size) > 0:
                    sent[host.name, name] += int(size)
        return sent, racks
