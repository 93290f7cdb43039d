"""One job over libfabric, which stands for the others under the sanitizers."""

import os

from harness import main
from stacks import FabricTest


class Small(FabricTest):
    def test_collectives(self):
        env = self.settings()
        # libfabric keeps some of what it allocates.
        env["ASAN_OPTIONS"] = os.environ.get("ASAN_OPTIONS", "") + ":detect_leaks=0"
        self.run_collectives(2, env, "tcp", "quick")


if __name__ == "__main__":
    main()
