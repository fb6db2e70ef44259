"""The records of format 1. docs/internals/format.md says how they fit together.

The runtime's format.h, plan_format.h and model.h name and describe each field.
"""

from enum import IntEnum, IntFlag
from struct import Struct
from typing import NamedTuple

MAGIC = b"\x89DOCK\r\n\x1a"
REQUIRED = 1
ALIGNMENT = 64
DESCRIPTOR_RANK = 5  # the highest rank of a descriptor: DRYDOCK_MAX_RANK

COUNT = Struct("<Q")
HEADER = Struct("<8sIIQI")  # and then the checksum of these bytes
CHECKSUM = Struct("<I")
SECTION = Struct("<16sQQII")
INDEX_ENTRY = Struct("<4IQII")
TABLE = Struct("<4I")
VALUE = Struct("<B3xIQQ")
ARGUMENT = Struct("<IIII")
READ_ONLY = 1  # among an argument's facts
OPTION = Struct("<I")
GUARD = Struct("<BBHHHIII")
PARAM = Struct("<BBHHHII")
MAP = Struct("<4B5I")
WIN = Struct("<III")
VARIANT = Struct("<12IQHH7IQ4IQIIQIIQII")

HEAD = Struct("<III")
CALLEE = Struct("<I")
PLAN = Struct("<IHH10I")
DIMENSION = Struct("<IHH4q")
IO_SPEC = Struct("<4BH2x18H")
REGION = Struct("<10I")
BOUND = Struct("<qq")
OPERATION = Struct("<IHHq")
LAUNCH = Struct("<5I4HI")
OPERAND = Struct("<BB5HI")
ENDS_CHOICE, ENDS_STEP = 1, 2

TENSOR = Struct("<4BII4xQII16q")
FAULT = Struct("<II")


class Table(IntEnum):
    STRINGS = 0
    VALUES = 1
    ARGUMENTS = 2
    OPTIONS = 3
    GUARDS = 4
    PARAMS = 5
    MAPS = 6
    VARIANTS = 7
    WINS = 8


INTEGER_LIMITS = 32  # an empty table, in a kernel whose guards limit an integer's value


class FunctionTable(IntEnum):
    STRINGS = 0
    VALUES = 1
    MEMORIES = 2
    HEAD = 3
    CALLEES = 4
    PLANS = 5
    DIMENSIONS = 6
    IO_SPECS = 7
    REGIONS = 8
    BOUNDS = 9
    OPERATIONS = 10
    LAUNCHES = 11
    OPERANDS = 12
    CHECKS = 13
    MODEL = 14


class ModelTable(IntEnum):
    STRINGS = 0
    VALUES = 1
    ARGUMENTS = 2
    TENSORS = 3
    NAMES = 4
    FAULTS = 5


class VariantFlag(IntFlag):
    COOPERATIVE = 1
    DEPENDENT = 2
    ARCH_SPECIFIC = 0x100
    PRE_HOOK = 0x200
    UNTUNED = 0x400


class Piece(NamedTuple):
    """A range of bytes within a section."""

    offset: int = 0
    size: int = 0
    checksum: int = 0


class VariantRecord(NamedTuple):
    """The fields of VARIANT, but for the three pieces that end it: binary, PTX and the list of stages."""

    target: int
    triton: int
    symbol: int
    tier: int
    first_guard: int
    guard_count: int
    first_param: int
    param_count: int
    options: int
    config: int
    config_keys: int
    flags: int
    chosen_options: int
    backend: int
    capability: int
    threads: int
    shared: int
    static_shared: int
    cluster_x: int
    cluster_y: int
    cluster_z: int
    scratch_alignment: int
    scratch_per_program: int
    binary_driver: int
    ptx_driver: int
    registers: int
    spill_bytes: int
