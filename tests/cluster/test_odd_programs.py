"""Jobs of programs that change what a library could take for granted."""

from harness import ClusterTest, main, program


class OddPrograms(ClusterTest):
    def setUp(self):
        super().setUp()
        a, b = self.cluster.add_hosts(2)
        self.placement = [a, a, b]

    def test_closed_standard_streams_stay_closed(self):
        for when in ("before", "after"):
            self.cluster.launch([program("closed_streams"), when], self.placement).check()

    def test_operator_new_is_the_programs_own(self):
        preload = f"LD_PRELOAD={program('own_allocator')}"
        command = ["env", preload, program("collectives"), "quick"]
        for output in self.cluster.launch(command, self.placement).check():
            self.assertRegex(output, r"\Apassed: ")


if __name__ == "__main__":
    main()
