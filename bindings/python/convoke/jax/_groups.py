"""Finds which devices take part in an HLO collective."""

from itertools import pairwise
from math import prod

import numpy as np
from numpy.typing import NDArray

from . import _schema as schema
from ._protobuf import Message
from ._schema import Instruction

Groups = list[list[int]]
Ids = NDArray[np.int64]


def device_assignment(module: Message) -> Ids:
    """JAX's device ids, by replica and then by partition."""
    assignment = module.message(schema.Module.DEVICE_ASSIGNMENT)
    partitions = assignment.messages(schema.DeviceAssignment.PARTITIONS)
    devices = [
        partition.integers(schema.Partition.DEVICE_OF_EACH_REPLICA) for partition in partitions
    ]
    return np.array(devices, np.int64).T


def device_groups(instruction: Message, assignment: Ids) -> Groups:
    """Each group's device ids, in order. A permute's groups are its sources and targets."""
    opcode = instruction.text(Instruction.OPCODE)
    # A group's ids index the second axis, once for each entry of the first. An id stands for all
    # the devices along the third.
    if not instruction.integer(Instruction.CHANNEL_ID):
        devices = assignment.T[:, :, np.newaxis]  # across replicas
    elif instruction.integer(Instruction.USE_GLOBAL_DEVICE_IDS):
        devices = assignment.reshape(1, -1, 1)
    elif opcode in ("all-to-all", "collective-permute"):
        devices = assignment[:, :, np.newaxis]  # across partitions
    else:
        devices = assignment[np.newaxis]  # across replicas, with all their partitions

    if opcode == "collective-permute":
        pairs = instruction.messages(Instruction.SOURCE_TARGET_PAIRS)
        groups = [[p.integer(schema.Pair.SOURCE), p.integer(schema.Pair.TARGET)] for p in pairs]
    else:
        groups = replica_groups(instruction) or [list(range(devices.shape[1]))]
    return [plane[group].ravel().tolist() for plane in devices for group in groups]


def replica_groups(instruction: Message) -> Groups:
    """The instruction's own groups, from any of their encodings. No group at all means everyone."""
    if instruction.has(Instruction.MESH_GROUPS):
        return mesh_groups(instruction.message(Instruction.MESH_GROUPS))
    if instruction.has(Instruction.IOTA_GROUPS):
        groups = instruction.message(Instruction.IOTA_GROUPS)
        ids = iota(
            groups.integers(schema.IotaGroups.RESHAPE), groups.integers(schema.IotaGroups.TRANSPOSE)
        )
        return rows(ids, groups.integer(schema.IotaGroups.GROUP_SIZE))
    listed = instruction.message(Instruction.DEVICE_LIST).messages(schema.DeviceList.GROUPS)
    listed = listed or instruction.messages(Instruction.LISTED_GROUPS)
    return [group.integers(schema.Group.IDS) for group in listed]


def mesh_groups(groups: Message) -> Groups:
    """A group's members differ only along the named axes and sub-axes, the last one fastest."""
    mesh = groups.message(schema.MeshGroups.MESH)
    sizes = [axis.integer(schema.MeshAxis.SIZE) for axis in mesh.messages(schema.Mesh.AXES)]
    spans = [span(axis, sizes) for axis in groups.messages(schema.MeshGroups.AXES)]
    spans = [(start, end) for start, end in spans if start != end]

    # Cutting the mesh at the ends of the spans makes each of them one dimension.
    cuts = sorted({1, prod(sizes)}.union(*spans))
    ids = mesh_ids(mesh, sizes).reshape([end // start for start, end in pairwise(cuts)])
    grouped = [cuts.index(start) for start, _ in spans]
    others = [dimension for dimension in range(ids.ndim) if dimension not in grouped]
    return rows(ids.transpose(others + grouped), prod(end // start for start, end in spans))


def span(axis: Message, sizes: list[int]) -> tuple[int, int]:
    """The product of the mesh's sizes before an axis or sub-axis, and that including it."""
    index = axis.integer(schema.AxisReference.INDEX)
    start, size = prod(sizes[:index]), sizes[index]
    if axis.has(schema.AxisReference.SUB_AXIS):
        part = axis.message(schema.AxisReference.SUB_AXIS)
        start *= part.integer(schema.SubAxis.PRE_SIZE)
        size = part.integer(schema.SubAxis.SIZE)
    return start, start * size


def mesh_ids(mesh: Message, sizes: list[int]) -> Ids:
    if mesh.has(schema.Mesh.IOTA):
        order = mesh.message(schema.Mesh.IOTA)
        return iota(
            order.integers(schema.MeshIota.RESHAPE), order.integers(schema.MeshIota.TRANSPOSE)
        )
    return np.array(mesh.integers(schema.Mesh.IDS) or range(prod(sizes)), np.int64)


def iota(shape: list[int], order: list[int]) -> Ids:
    return np.arange(prod(shape), dtype=np.int64).reshape(shape).transpose(order)


def rows(ids: Ids, length: int) -> Groups:
    return [row.tolist() for row in ids.reshape(-1, length)]
