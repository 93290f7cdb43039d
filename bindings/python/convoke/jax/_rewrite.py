"""Replaces the collectives of a partitioned HLO module with calls of handlers.cpp.

XLA's CPU runtime starts an operation as soon as its buffers are ready, and ignores control
dependencies. So each call gives one more result, its *turn*, which the computation's next call
takes as one more operand. Different computations, such as two loops' bodies, may still run side by
side, so each is a *chain* with communicators of its own.
"""

from collections.abc import Iterator
from itertools import count

from ._groups import Ids, device_assignment, device_groups
from ._protobuf import Message, Value
from ._schema import Computation, Instruction, Layout, Module, Shape

HANDLERS = {
    "all-reduce": "convoke_xla_all_reduce",
    "all-gather": "convoke_xla_all_gather",
    "reduce-scatter": "convoke_xla_reduce_scatter",
    "all-to-all": "convoke_xla_all_to_all",
    "collective-permute": "convoke_xla_permute",
}

# Whatever else talks to other devices. XLA has already made its asynchronous collectives plain.
COMMUNICATING = ("all-", "collective-", "reduce-scatter", "ragged-all-", "send", "recv")

# The values of convoke_op.
OPERATORS = {"add": 1, "multiply": 2, "minimum": 3, "maximum": 4, "and": 6, "or": 7, "xor": 8}

TYPED_FFI = 4
INT8, UINT8, TUPLE = 2, 6, 13
# XLA packs several of s4, u4, s2, u2, s1 or u1 into a byte. The handlers take them a byte each.
WIDER_TYPES = {21: INT8, 22: UINT8, 26: INT8, 27: UINT8, 30: INT8, 31: UINT8}
TURN = Message.of({Shape.ELEMENT_TYPE: UINT8, Shape.LAYOUT: Message()})


class UntranslatableError(NotImplementedError):
    def __init__(self, instruction: Message, reason: str) -> None:
        opcode, name = instruction.text(Instruction.OPCODE), instruction.text(Instruction.NAME)
        super().__init__(f"Convoke cannot run the {opcode} '{name}': {reason}")


def rewrite(serialized: bytes) -> bytes | None:
    """Takes and gives an HloModuleProto. None leaves it as it was."""
    module = Message(serialized)
    assignment = device_assignment(module)
    if assignment.size == 1:
        return None
    computations = module.messages(Module.COMPUTATIONS)
    by_id = {computation.integer(Computation.ID): computation for computation in computations}
    # The entry comes last. As chain 0, it shares its communicators with every other module's.
    communicating = [
        computation for computation in reversed(computations) if communicates(computation)
    ]
    if not communicating:
        return None
    if assignment.size == 0:
        raise NotImplementedError("Convoke cannot run collectives that are compiled for no devices")
    for chain, computation in enumerate(communicating):
        rewrite_computation(computation, chain, assignment, by_id)
    module.set(Module.COMPUTATIONS, computations)
    return bytes(module)


def is_collective(instruction: Message) -> bool:
    return instruction.text(Instruction.OPCODE).startswith(COMMUNICATING)


def communicates(computation: Message) -> bool:
    if computation.integer(Computation.IS_FUSION):
        return False
    return any(map(is_collective, computation.messages(Computation.INSTRUCTIONS)))


def rewrite_computation(
    computation: Message, chain: int, assignment: Ids, computations: dict[int, Message]
) -> None:
    instructions = computation.messages(Computation.INSTRUCTIONS)
    new_ids = count(max(instruction.integer(Instruction.ID) for instruction in instructions) + 1)
    shapes = {x.integer(Instruction.ID): x.message(Instruction.SHAPE) for x in instructions}
    rewritten: list[Message] = []
    last_turn: list[int] = []
    for instruction in instructions:
        if not is_collective(instruction):
            rewritten.append(instruction)
            continue
        check_translatable(instruction)
        groups = device_groups(instruction, assignment)
        attributes = (
            f"{{chain = {chain} : i32, op = {operator(instruction, computations)} : i32,"
            f" devices = {array([device for group in groups for device in group])},"
            f" group_sizes = {array([len(group) for group in groups])}}}"
        )
        operands = instruction.integers(Instruction.OPERAND_IDS)
        for index, operand in enumerate(operands):
            if is_narrow(shapes[operand]):
                operands[index] = next(new_ids)
                rewritten.append(conversion(operand, widened(shapes[operand]), operands[index]))
        call = handler_call(instruction, next(new_ids), operands + last_turn, attributes)
        *results, turn = unpack(call, new_ids)
        rewritten += [call, turn]
        for index, shape in enumerate(result_shapes(instruction)):
            if is_narrow(shape):
                rewritten.append(wide := results[index])
                results[index] = conversion(wide.integer(Instruction.ID), shape, next(new_ids))
        rewritten += stand_in(instruction, results)
        last_turn = [turn.integer(Instruction.ID)]
    computation.set(Computation.INSTRUCTIONS, rewritten)


def check_translatable(collective: Message) -> None:
    opcode = collective.text(Instruction.OPCODE)
    dimensions = collective.integers(Instruction.DIMENSIONS)
    shapes = result_shapes(collective)
    if opcode not in HANDLERS:
        raise UntranslatableError(collective, f"it has only {', '.join(HANDLERS)}")
    if len(shapes) != len(collective.integers(Instruction.OPERAND_IDS)):
        raise UntranslatableError(collective, "it needs one result for each operand")
    if opcode == "all-to-all" and dimensions:
        raise UntranslatableError(collective, "it needs one operand for each device")
    for shape in map(widened, shapes):
        if shape.message(Shape.LAYOUT).integer(Layout.PACKED_BITS) % 8:
            raise UntranslatableError(collective, "its elements are smaller than a byte")
        if dimensions and not is_outermost(dimensions[0], shape):
            raise UntranslatableError(collective, "a device's block is not contiguous in memory")


def is_outermost(dimension: int, shape: Message) -> bool:
    sizes = shape.integers(Shape.DIMENSIONS)
    order = shape.message(Shape.LAYOUT).integers(Layout.MINOR_TO_MAJOR)
    return all(sizes[outer] == 1 for outer in order[order.index(dimension) + 1 :])


def operator(collective: Message, computations: dict[int, Message]) -> int:
    """The convoke_op of a reduction, or 0 for any other collective."""
    if not collective.has(Instruction.CALLED_COMPUTATION_IDS):
        return 0
    combiner = computations[collective.integer(Instruction.CALLED_COMPUTATION_IDS)]
    steps = {
        step.integer(Instruction.ID): step for step in combiner.messages(Computation.INSTRUCTIONS)
    }
    root = steps[combiner.integer(Computation.ROOT_ID)]
    inputs = [steps[operand] for operand in set(root.integers(Instruction.OPERAND_IDS))]
    opcode = root.text(Instruction.OPCODE)
    if opcode not in OPERATORS or [x.text(Instruction.OPCODE) for x in inputs] != ["parameter"] * 2:
        raise UntranslatableError(collective, f"it reduces only by one of {', '.join(OPERATORS)}")
    return OPERATORS[opcode]


def array(numbers: list[int]) -> str:
    return f"array<i32: {', '.join(map(str, numbers))}>" if numbers else "array<i32>"


def result_shapes(instruction: Message) -> list[Message]:
    shape = instruction.message(Instruction.SHAPE)
    return shape.messages(Shape.TUPLE_SHAPES) or [shape]


def is_narrow(shape: Message) -> bool:
    return shape.integer(Shape.ELEMENT_TYPE) in WIDER_TYPES


def widened(shape: Message) -> Message:
    if not is_narrow(shape):
        return shape
    wide, layout = Message(bytes(shape)), shape.message(Shape.LAYOUT)
    layout.set(Layout.PACKED_BITS, [])
    wide.set(Shape.LAYOUT, [layout])
    wide.set(Shape.ELEMENT_TYPE, [WIDER_TYPES[shape.integer(Shape.ELEMENT_TYPE)]])
    return wide


def conversion(operand: int, shape: Message, new_id: int) -> Message:
    return Message.of(
        {
            Instruction.NAME: f"convoke.convert.{new_id}",
            Instruction.OPCODE: "convert",
            Instruction.ID: new_id,
            Instruction.SHAPE: shape,
            Instruction.OPERAND_IDS: operand,
        }
    )


def handler_call(collective: Message, new_id: int, operands: list[int], attributes: str) -> Message:
    results = [*map(widened, result_shapes(collective)), TURN]
    return Message.of(
        {
            Instruction.NAME: f"convoke.{collective.text(Instruction.NAME)}",
            Instruction.OPCODE: "custom-call",
            Instruction.ID: new_id,
            Instruction.SHAPE: Message.of({Shape.ELEMENT_TYPE: TUPLE, Shape.TUPLE_SHAPES: results}),
            Instruction.METADATA: collective.message(Instruction.METADATA),
            Instruction.OPERAND_IDS: operands,
            Instruction.CONTROL_PREDECESSOR_IDS: collective.integers(
                Instruction.CONTROL_PREDECESSOR_IDS
            ),
            Instruction.CUSTOM_CALL_TARGET: HANDLERS[collective.text(Instruction.OPCODE)],
            Instruction.CUSTOM_CALL_API_VERSION: TYPED_FFI,
            Instruction.BACKEND_CONFIG: attributes,
        }
    )


def unpack(call: Message, new_ids: Iterator[int]) -> list[Message]:
    """An instruction for each element of the call's tuple."""
    return [
        Message.of(
            {
                Instruction.NAME: f"{call.text(Instruction.NAME)}.result{index}",
                Instruction.OPCODE: "get-tuple-element",
                Instruction.ID: next(new_ids),
                Instruction.SHAPE: shape,
                Instruction.OPERAND_IDS: call.integer(Instruction.ID),
                Instruction.TUPLE_INDEX: index,
            }
        )
        for index, shape in enumerate(result_shapes(call))
    ]


def stand_in(collective: Message, results: list[Message]) -> list[Message]:
    """Instructions that end in one with the collective's id and shape, for its users to find."""
    shape = collective.message(Instruction.SHAPE)
    if shape.integer(Shape.ELEMENT_TYPE) != TUPLE:
        results[0].set(Instruction.ID, [collective.integer(Instruction.ID)])
        return results
    whole: dict[int, Value | list[int]] = {
        Instruction.NAME: collective.text(Instruction.NAME),
        Instruction.OPCODE: "tuple",
        Instruction.ID: collective.integer(Instruction.ID),
        Instruction.SHAPE: shape,
        Instruction.OPERAND_IDS: [result.integer(Instruction.ID) for result in results],
    }
    return [*results, Message.of(whole)]
