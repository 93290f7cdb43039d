"""When libfabric is loaded, which way it goes, and what a bad set-up is told."""

from harness import main, program
from stacks import FabricTest

# isort: split
from stage import SMALL, Scene

MIB = 1 << 20


class Setup(FabricTest):
    def play(self, placement, *envs):
        command = [program("ping_pong"), str(MIB), "5"]
        return [
            self.cluster.start_rank(command, placement, rank, env) for rank, env in enumerate(envs)
        ]

    def refusal(self, env):
        (process,) = self.cluster.launch([program("collectives")], [self.add_host()], env)
        self.assertEqual(process.wait(), 1, process.output)
        return process.output

    def test_a_job_that_does_not_use_it_never_loads_it(self):
        for env, loads in (({}, False), (self.settings(), True)):
            group = Scene(self.cluster, across=False, count=SMALL).start_busy([2], **env)
            self.assertEqual("libfabric.so" in group[0].proc("maps"), loads)
            group.finish()

    def test_hardware_in_sysfs_gets_no_software_provider(self):
        hosts = self.cluster.add_hosts(2)
        for host in hosts:
            host.shell("mount -t tmpfs tmpfs /sys/class; mkdir -p /sys/class/cxi/cxi0")
        first, second = self.play(hosts, *[{"CONVOKE_LOG": "debug", "FI_PROVIDER": "tcp"}] * 2)
        self.assertIn("libfabric offers only provider tcp", second.check())
        self.assertIn("over another transport", first.check())

    def test_a_software_provider_sends_no_plain_text_between_hosts_by_default(self):
        hosts = self.cluster.add_hosts(2)
        cure = "may send plain text between hosts.* set CONVOKE_ENCRYPTION=off"
        for provider in ("tcp", "sockets", "udp"):
            env = self.settings(provider, CONVOKE_TRANSPORTS="fabric,tcp")
            del env["CONVOKE_ENCRYPTION"]
            first, second = self.play(hosts, env, env)
            self.assertRegex(second.check(), f"{cure}.* Falling back to tcp")
            self.assertIn("over another transport", first.check())
        for process in self.play(hosts, *[{**env, "CONVOKE_TRANSPORTS": "fabric"}] * 2):
            self.assertNotEqual(process.wait(), 0)
            self.assertRegex(process.output, cure)

    def test_an_unknown_provider(self):
        self.assertRegex(
            self.refusal(self.settings("unheard_of")),
            "FI_PROVIDER=unheard_of matches no provider .* unset it",
        )

    def test_an_unknown_device(self):
        env = self.settings(CONVOKE_RDMA_DEVICES="unheard_of")
        self.assertIn(
            "(unheard_of) names none of libfabric's devices, which are lo", self.refusal(env)
        )

    def test_a_library_that_cannot_be_loaded(self):
        (self.cluster.folder / "libfabric.so.1").write_text("")
        env = self.settings(LD_LIBRARY_PATH=self.cluster.folder)
        self.assertIn("needs libfabric.so.1, which cannot be loaded", self.refusal(env))

    def test_ranks_with_different_providers_fall_back(self):
        envs = [self.settings(name, CONVOKE_TRANSPORTS="fabric,tcp") for name in ("tcp", "sockets")]
        first, second = self.play(self.cluster.add_hosts(2), *envs)
        self.assertRegex(second.check(), "the same FI_PROVIDER. Falling back to tcp")
        self.assertIn("over another transport", first.check())

    def test_it_takes_the_interface_that_reaches_the_peer(self):
        """Each host's first interface leads nowhere. No provider is named."""
        hosts = [self.cluster.add_host(name) for name in ("a", "b")]
        for host in hosts:
            self.cluster.add_network().attach(host)
        shared = self.cluster.add_network()
        for host in hosts:
            host.ipv4 = None  # so that the store is on the shared network
            shared.attach(host)
        env = self.settings()
        del env["FI_PROVIDER"]
        first, second = self.play(hosts, env, env)
        second.check()
        self.assertIn("over fabric", first.check())
        self.assertGreater(hosts[0].traffic("eth1").sent, 15 * MIB)

    def managed(self, **more):
        file = self.cluster.folder / "cluster.json"
        file.write_text('{"version": 1, "management_interfaces": ["eth0"]}')
        return self.settings(CONVOKE_TOPOLOGY=file, **more)

    def test_a_software_provider_keeps_off_the_management_network(self):
        hosts = self.cluster.add_hosts(2)
        for transports in ("fabric", "fabric,tcp"):
            for process in self.play(hosts, *[self.managed(CONVOKE_TRANSPORTS=transports)] * 2):
                self.assertNotEqual(process.wait(), 0)
                self.assertIn("management_interfaces", process.output)
        self.assertLess(hosts[0].traffic("eth0").sent, MIB // 4)

        self.cluster.add_link(*hosts)
        for process in self.play(hosts, *[self.managed()] * 2):
            process.check()
        self.assertGreater(hosts[0].traffic("eth1").sent, 15 * MIB)

    def test_a_management_interface_is_no_device_even_by_name(self):
        hosts = self.cluster.add_hosts(2)
        self.cluster.add_link(*hosts)
        for process in self.play(hosts, *[self.managed(CONVOKE_RDMA_DEVICES="eth0")] * 2):
            self.assertNotEqual(process.wait(), 0)
            self.assertRegex(process.output, "only eth0, and .* management_interfaces")


if __name__ == "__main__":
    main()
