"""The shared transport suite and the collective suite, on each software provider."""

from harness import SOAK, main
from stacks import FabricTest


class Providers(FabricTest):
    def check(self, provider, *arguments_of_suite):
        env = self.settings(provider)
        self.run_cases("test_transports", env, *arguments_of_suite)
        self.run_cases("test_fabric", env, "[provider]")
        core = provider.partition(";")[0]
        runs = [(size, []) for size in (2, 3, 5, 8)] if SOAK else [(3, []), (5, ["quick"])]
        carried = [self.run_collectives(size, env, core, *arguments) for size, arguments in runs]
        # Start-up and heartbeats take far less than this, and the payloads far more.
        self.assertEqual(carried[0] > 5_000_000, core != "shm", carried)

    def test_tcp_under_rxm(self):
        self.check("tcp;ofi_rxm")

    def test_sockets(self):
        self.check("sockets")

    def test_shm(self):
        # This provider unmaps a closed endpoint's memory under its peers in the same process.
        # test_fabric_failures.py closes one among processes.
        self.check("shm", "~nothing is written to a destination*")


if __name__ == "__main__":
    main()
