"""The operations, which a communicator offers both blocking and asynchronous."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Generic, TypeVar

from . import _native
from ._arrays import ABSENT
from ._calls import Call
from ._group import Group
from ._operators import Op
from ._options import Options

if TYPE_CHECKING:
    from typing_extensions import Unpack

Result = TypeVar("Result")
_ANY = -1


class Operations(Generic[Result]):
    """Arrays count as flat, in C order. A block is one rank's share of an array."""

    _group: Group

    def _conclude(self, call: Call) -> Result:
        raise NotImplementedError

    def barrier(self, **options: Unpack[Options]) -> Result:
        """Ends once every rank has called it."""
        with Call(self._group, options) as call:
            return self._conclude(call.start(_native.barrier))

    def broadcast(self, array: object, *, root: int, **options: Unpack[Options]) -> Result:
        """Copies the root's array to every other rank's."""
        with Call(self._group, options) as call:
            data = (call.reads if root == self._group.rank else call.writes)("array", array)
            call.start(_native.broadcast, data.address, data.length, call.dtype, root)
            return self._conclude(call)

    def allreduce(
        self, send: object, recv: object = None, *, op: Op = "sum", **options: Unpack[Options]
    ) -> Result:
        """Combines all ranks' `send`, element by element, into `recv` or else in place."""
        with Call(self._group, options) as call:
            arrays = _alike(call, send, recv)
            return self._conclude(call.start(_native.allreduce, *arrays, call.op(op)))

    def reduce(
        self,
        send: object,
        recv: object = None,
        *,
        root: int,
        op: Op = "sum",
        **options: Unpack[Options],
    ) -> Result:
        """As allreduce, but only the root gets the result."""
        with Call(self._group, options) as call:
            if root == self._group.rank:
                arrays = _alike(call, send, recv)
            else:
                source = call.reads("send", send)
                arrays = source.address, ABSENT.address, source.length, call.dtype
            return self._conclude(call.start(_native.reduce, *arrays, call.op(op), root))

    def scan(
        self, send: object, recv: object = None, *, op: Op = "sum", **options: Unpack[Options]
    ) -> Result:
        """Rank r gets the reduction of ranks 0 to r, in `recv` or else in place."""
        with Call(self._group, options) as call:
            arrays = _alike(call, send, recv)
            return self._conclude(call.start(_native.scan, *arrays, call.op(op)))

    def reduce_scatter(
        self,
        send: object,
        recv: object,
        *,
        op: Op = "sum",
        counts: Sequence[int] | None = None,
        offsets: Sequence[int] | None = None,
        **options: Unpack[Options],
    ) -> Result:
        """Rank r gets the reduction of every rank's block r. `counts` makes blocks uneven."""
        with Call(self._group, options) as call:
            source = call.reads("send", send)
            if counts is None and offsets is None:
                target = call.writes("recv", recv, call.block_length("send", source.length))
                arrays = source.address, target.address, target.length, call.dtype
                call.start(_native.reduce_scatter, *arrays, call.op(op))
            else:
                lengths, starts = call.blocks("send", source, counts, offsets)
                target = call.writes("recv", recv, lengths[self._group.rank])
                uneven = source.address, lengths, starts, target.address, call.dtype
                call.start(_native.reduce_scatterv, *uneven, call.op(op))
            return self._conclude(call)

    def allgather(
        self,
        send: object,
        recv: object,
        *,
        counts: Sequence[int] | None = None,
        offsets: Sequence[int] | None = None,
        **options: Unpack[Options],
    ) -> Result:
        """Block r of every rank's `recv` becomes rank r's `send`. `counts` makes blocks uneven."""
        with Call(self._group, options) as call:
            target = call.writes("recv", recv)
            if counts is None and offsets is None:
                source = call.reads("send", send, call.block_length("recv", target.length))
                arrays = source.address, target.address, source.length, call.dtype
                call.start(_native.allgather, *arrays)
            else:
                lengths, starts = call.blocks("recv", target, counts, offsets)
                source = call.reads("send", send, lengths[self._group.rank])
                uneven = source.address, target.address, lengths, starts, call.dtype
                call.start(_native.allgatherv, *uneven)
            return self._conclude(call)

    def gather(
        self,
        send: object,
        recv: object = None,
        *,
        root: int,
        counts: Sequence[int] | None = None,
        offsets: Sequence[int] | None = None,
        **options: Unpack[Options],
    ) -> Result:
        """As allgather, but only the root has a `recv`. All ranks pass `counts`, or none does."""
        with Call(self._group, options) as call:
            source = call.reads("send", send)
            at_root = root == self._group.rank
            if counts is None and offsets is None:
                whole = source.length * self._group.size
                target = call.writes("recv", recv, whole) if at_root else ABSENT
                arrays = source.address, target.address, source.length, call.dtype
                call.start(_native.gather, *arrays, root)
            else:
                target = call.writes("recv", recv) if at_root else ABSENT
                blocks = call.blocks("recv", target, counts, offsets) if at_root else ([], [])
                uneven = source.address, source.length, target.address, *blocks, call.dtype
                call.start(_native.gatherv, *uneven, root)
            return self._conclude(call)

    def scatter(
        self,
        send: object,
        recv: object,
        *,
        root: int,
        counts: Sequence[int] | None = None,
        offsets: Sequence[int] | None = None,
        **options: Unpack[Options],
    ) -> Result:
        """Rank r gets block r of the root's `send`. All ranks pass `counts`, or none does."""
        with Call(self._group, options) as call:
            target = call.writes("recv", recv)
            at_root = root == self._group.rank
            if counts is None and offsets is None:
                whole = target.length * self._group.size
                source = call.reads("send", send, whole) if at_root else ABSENT
                arrays = source.address, target.address, target.length, call.dtype
                call.start(_native.scatter, *arrays, root)
            else:
                source = call.reads("send", send) if at_root else ABSENT
                blocks = call.blocks("send", source, counts, offsets) if at_root else ([], [])
                uneven = source.address, *blocks, target.address, target.length, call.dtype
                call.start(_native.scatterv, *uneven, root)
            return self._conclude(call)

    def alltoall(
        self,
        send: object,
        recv: object = None,
        *,
        send_counts: Sequence[int] | None = None,
        send_offsets: Sequence[int] | None = None,
        recv_counts: Sequence[int] | None = None,
        recv_offsets: Sequence[int] | None = None,
        **options: Unpack[Options],
    ) -> Result:
        """Block j of rank i's `send` becomes block i of rank j's `recv`.

        Without `recv` it is in place. Uneven blocks need `recv` and both sets of counts.
        """
        with Call(self._group, options) as call:
            if all(part is None for part in (send_counts, send_offsets, recv_counts, recv_offsets)):
                *addresses, length, dtype = _alike(call, send, recv)
                call.start(_native.alltoall, *addresses, call.block_length("send", length), dtype)
            else:
                source, target = call.reads("send", send), call.writes("recv", recv)
                sent = source.address, *call.blocks("send", source, send_counts, send_offsets)
                received = target.address, *call.blocks("recv", target, recv_counts, recv_offsets)
                call.start(_native.alltoallv, *sent, *received, call.dtype)
            return self._conclude(call)

    def send(
        self, array: object, destination: int, *, tag: int = 0, **options: Unpack[Options]
    ) -> Result:
        """Sends to a rank, which may be this one. A large send waits for its receive."""
        call = Call(self._group, options)
        data = call.reads("array", array)
        call.start(_native.send, data.address, data.length, call.dtype, destination, tag)
        return self._conclude(call)

    def _start_recv(
        self, array: object, source: int | None, tag: int | None, options: Options
    ) -> Call:
        call = Call(self._group, options)
        data = call.writes("array", array)
        match = (_ANY if wanted is None else wanted for wanted in (source, tag))
        return call.start(_native.recv, data.address, data.length, call.dtype, *match)


def _alike(call: Call, send: object, recv: object) -> tuple[int, int, int, int]:
    """The addresses, length and type of two arrays of one length, or of one used in place."""
    source = (call.writes if recv is None else call.reads)("send", send)
    target = source if recv is None else call.writes("recv", recv, source.length)
    return source.address, target.address, source.length, call.dtype
