"""The numbers of the fields that Convoke uses, from XLA's hlo.proto and xla_data.proto."""


class Module:
    COMPUTATIONS = 3
    DEVICE_ASSIGNMENT = 15


class Computation:
    INSTRUCTIONS = 2
    ID = 5
    ROOT_ID = 6
    IS_FUSION = 7


class Instruction:
    NAME = 1
    OPCODE = 2
    SHAPE = 3
    METADATA = 7
    TUPLE_INDEX = 13
    DIMENSIONS = 14
    CHANNEL_ID = 26
    CUSTOM_CALL_TARGET = 28
    ID = 35
    OPERAND_IDS = 36
    CONTROL_PREDECESSOR_IDS = 37
    CALLED_COMPUTATION_IDS = 38
    BACKEND_CONFIG = 43
    LISTED_GROUPS = 49
    SOURCE_TARGET_PAIRS = 52
    USE_GLOBAL_DEVICE_IDS = 71
    CUSTOM_CALL_API_VERSION = 77
    DEVICE_LIST = 87
    IOTA_GROUPS = 92
    MESH_GROUPS = 93


class Shape:
    ELEMENT_TYPE = 2
    DIMENSIONS = 3
    TUPLE_SHAPES = 4
    LAYOUT = 5


class Layout:
    MINOR_TO_MAJOR = 1
    PACKED_BITS = 7


class DeviceAssignment:
    PARTITIONS = 3


class Partition:
    DEVICE_OF_EACH_REPLICA = 1


class Pair:
    SOURCE = 1
    TARGET = 2


class DeviceList:
    GROUPS = 1


class Group:
    IDS = 1


class IotaGroups:
    GROUP_SIZE = 2
    RESHAPE = 3
    TRANSPOSE = 4


class MeshGroups:
    MESH = 1
    AXES = 2


class Mesh:
    AXES = 1
    IDS = 2
    IOTA = 3


class MeshAxis:
    SIZE = 2


class MeshIota:
    RESHAPE = 1
    TRANSPOSE = 2


class AxisReference:
    INDEX = 1
    SUB_AXIS = 2


class SubAxis:
    PRE_SIZE = 1
    SIZE = 2
