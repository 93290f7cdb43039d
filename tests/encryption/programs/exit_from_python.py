"""A rank whose Python starts libssl, and exits while another thread's calls go on."""

import ctypes
import ssl
import sys
import threading

FLOAT32, SUM, COUNT = 14, 1, 1 << 16

ssl.create_default_context()
library = ctypes.CDLL(sys.argv[1])
comm = ctypes.c_void_p()
assert library.convoke_comm_create(None, ctypes.byref(comm)) == 0
ctypes.pythonapi.PyMem_RawCalloc.restype = ctypes.c_void_p
buffer = ctypes.c_void_p(ctypes.pythonapi.PyMem_RawCalloc(256 * COUNT, 4))  # it outlives Python


def allreduce(count):
    return library.convoke_allreduce(
        comm, buffer, buffer, ctypes.c_size_t(count), FLOAT32, SUM, None
    )


assert allreduce(COUNT) == 0
threading.Thread(target=allreduce, args=[256 * COUNT], daemon=True).start()
threading.Event().wait(0.02)
