"""What a cubin or an hsaco says about itself."""

from drydock.binary.cubin import read_cubin
from drydock.binary.elf import Elf, MalformedError
from drydock.binary.facts import BinaryFacts
from drydock.binary.hsaco import read_hsaco
from drydock.model.errors import DrydockError

__all__ = ["BinaryFacts", "read_binary"]


def read_binary(data: bytes) -> BinaryFacts:
    """Read a cubin or an hsaco that holds one kernel. Anything else raises DrydockError."""
    kind = "GPU binary"
    try:
        if not data.startswith(b"\x7fELF"):
            raise MalformedError("it is not an ELF file")
        elf = Elf(data)
        if elf.machine == "EM_CUDA":
            kind = "cubin"
            return read_cubin(elf)
        if elf.machine == "EM_AMDGPU":
            kind = "hsaco"
            return read_hsaco(elf)
        raise MalformedError(f"it is for the machine {elf.machine}, not for an NVIDIA or AMD GPU")
    except MalformedError as error:
        raise DrydockError(f"cannot read the {kind}: {error}") from None
