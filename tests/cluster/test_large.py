"""Messages so large that counts pass 31 bits, and that memory which grew with them would show."""

from harness import SOAK, ClusterTest, main, program

TRANSPORTS = ("shm", "tcp")
MIB = 1024  # in KiB


class Large(ClusterTest):
    def launch(self, command, size, transport):
        host = self.cluster.add_host()
        # At a TCP store, timing decides whether a rank starts libssl, which takes 3 MiB.
        env = {"CONVOKE_TRANSPORTS": transport, "CONVOKE_STORE": "local://large"}
        return self.cluster.launch(command, [host] * size, env)

    def test_more_than_2_to_the_31_elements(self):
        operations = ["allreduce", "any_source"]
        if SOAK:
            operations += ["broadcast", "reduce", "scan", "reduce_scatter"]
            operations += ["allgather", "gather", "scatter", "alltoall"]
        for transport in TRANSPORTS:
            with self.subTest(transport=transport):
                command = [program("collectives"), str(2**31 + 11), *operations]
                self.launch(command, 2, transport).check(limit=900)

    def growth(self, message_mib, transport):
        """The most that any of 8 ranks grew, in KiB."""
        job = self.launch([program("footprint"), str(message_mib)], 8, transport)
        job.check(limit=900)
        most = max(int(report[1]) for report in job.expect(r"growth: (\d+) KiB"))
        print(f"{transport}, {message_mib} MiB: the library took {most} KiB a rank", flush=True)
        return most

    def test_memory_is_small_and_does_not_grow_with_the_message(self):
        for transport in TRANSPORTS:
            with self.subTest(transport=transport):
                smaller = self.growth(100, transport)
                larger = self.growth(1024 if SOAK else 256, transport)
                self.assertLess(max(smaller, larger), 32 * MIB)
                # The kernel counts resident pages in batches, and timing decides which are touched.
                self.assertLess(abs(larger - smaller), 2 * MIB)


if __name__ == "__main__":
    main()
