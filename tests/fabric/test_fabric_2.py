"""The other files' tests again, on libfabric 2."""

import test_fabric_failures
import test_fabric_providers
import test_fabric_setup
import test_fabric_strict
from harness import SOAK, main
from stacks import LIBFABRIC_2


class OnVersion2:
    library = LIBFABRIC_2
    version = "2"
    tcp = "tcp"

    def setUp(self):
        self.assertTrue((self.library / "libfabric.so.1").exists(), "run ./dev test --all")
        super().setUp()


class Providers(OnVersion2, test_fabric_providers.Providers):
    def test_tcp(self):
        self.check("tcp")


if SOAK:

    class Strict(OnVersion2, test_fabric_strict.Strict):
        pass


class Failures(OnVersion2, test_fabric_failures.Failures):
    pass


class Setup(OnVersion2, test_fabric_setup.Setup):
    pass


if __name__ == "__main__":
    main()
