"""Ranks meet through each kind of PyTorch's stores, and leave nothing there."""

import socket
import unittest
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import forking
import torch
import torch.distributed as dist

from convoke.torch import ProcessGroupConvoke, _shim, build

SIZE = 3
PATIENCE = timedelta(seconds=forking.LIMIT)


class PlainStore(dist.Store):
    """As users write them, with no way to remove a key."""

    def __init__(self):
        super().__init__()
        self.values = {}

    def set(self, key, value):
        self.values[key] = value

    def get(self, key):
        return self.values[key]

    def check(self, keys):
        return all(key in self.values for key in keys)


def sum_of_ranks(store, rank):
    backend = ProcessGroupConvoke(store, rank, SIZE, PATIENCE)
    backend.allreduce([total := torch.tensor([rank])]).wait()
    backend.shutdown()
    return total.item()


class Stores(unittest.TestCase):
    def meet(self, stores):
        with ThreadPoolExecutor(SIZE) as threads:
            self.assertEqual(list(threads.map(sum_of_ranks, stores, range(SIZE))), [3] * SIZE)

    def assert_no_key_stays(self, make_stores):
        def body(_rank, folder):
            _shim.library()
            stores = make_stores(folder)
            before = stores[0].list_keys()
            for _ in range(2):
                self.meet(stores)
                self.assertCountEqual(stores[0].list_keys(), before)

        forking.run_ranks(1, body)

    def test_tcp_store(self):
        def make_stores(_folder):
            listener = socket.create_server(("127.0.0.1", 0))
            address = listener.getsockname()
            server = dist.TCPStore(*address, is_master=True, master_listen_fd=listener.detach())
            return [server, *(dist.TCPStore(*address) for _ in range(1, SIZE))]

        self.assert_no_key_stays(make_stores)

    def test_file_store(self):
        self.assert_no_key_stays(
            lambda folder: [dist.FileStore(str(folder / "store")) for _ in range(SIZE)]
        )

    def test_hash_store(self):
        self.assert_no_key_stays(lambda _: [dist.HashStore()] * SIZE)

    def test_prefix_store(self):
        self.assert_no_key_stays(lambda _: [dist.PrefixStore("job", dist.HashStore())] * SIZE)

    def test_a_store_that_cannot_remove_keys_keeps_only_blanks(self):
        def body(_rank, _folder):
            _shim.library()
            self.meet([store := PlainStore()] * SIZE)
            self.assertEqual({len(value) for value in store.values.values()}, {1})

        forking.run_ranks(1, body)


if __name__ == "__main__":
    build()
    unittest.main(verbosity=2)
