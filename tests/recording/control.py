"""The recording driver of this process, through ctypes."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from typing import Any

from recording.libraries import LIBRARIES
from recording.log import Launch, parse_record

_REGISTERING = {
    "cuda": ("cuMemHostRegister_v2", "cuPointerGetAttribute"),
    "hip": ("hipHostRegister", "hipPointerGetAttribute"),
}
_DEVICE_POINTER = 3


class Driver:
    """For a child started with `Drivers.environment`. `library` has the vendor's whole API."""

    def __init__(self, backend: str = "cuda") -> None:
        self.backend = backend
        self.library = ctypes.CDLL(LIBRARIES[backend])
        self.library.recording_live.restype = self.library.recording_calls.restype = ctypes.c_long
        self.library.recording_allocations.restype = self.library.recording_waits.restype = ctypes.c_long
        self.library.recording_bytes.restype = ctypes.c_void_p

    def call(self, function: str, *arguments: Any) -> None:
        """Call the driver, and raise unless it succeeds."""
        if status := self.library[function](*arguments):
            raise RuntimeError(f"{function} returned {status}")

    def use_device(self, device: int) -> None:
        """Make a device current on this thread as a framework would: on CUDA, by retaining its primary context."""
        if self.backend == "hip":
            self.call("hipSetDevice", device)
            return
        context = ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        self.call("cuCtxSetCurrent", context)

    def unified_memory(self, device: int = 0) -> int:
        """The address of a new page of CUDA's unified memory. `device` is left current."""
        address = ctypes.c_uint64()
        self.use_device(device)
        self.call("cuMemAllocManaged", ctypes.byref(address), ctypes.c_size_t(4096), 1)
        return address.value

    def allocate(self, size: int, device: int = 0) -> int:
        """The address of new device memory, which has bytes as made-up memory does not. `device` is left current."""
        address = ctypes.c_uint64()
        self.use_device(device)
        self.call(
            "hipMalloc" if self.backend == "hip" else "cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(size)
        )
        return address.value

    def memory(self, address: int, size: int) -> memoryview:
        """The bytes of allocated device memory, to read or write. They must all lie in one allocation."""
        found = self.library.recording_bytes(ctypes.c_uint64(address), ctypes.c_size_t(size))
        if not found:
            raise ValueError(f"no allocation has {size} bytes at {address:#x}")
        return memoryview((ctypes.c_ubyte * size).from_address(found)).cast("B")

    def expose_memory(self) -> None:
        """Let the host follow device addresses. Call it before any is allocated. New memory is then bytes of 0xFF."""
        self.call("recording_expose_memory")

    @contextlib.contextmanager
    def on_launch(self, run: Callable[[Launch], object]) -> Iterator[None]:
        """Call `run` for each launch, a graph's too, in order with copies and memsets. It must not call the driver.

        Its first exception stops it from being called, and is raised when the block ends.
        """
        errors: list[BaseException] = []

        @ctypes.CFUNCTYPE(None, ctypes.c_char_p)  # type: ignore[untyped-decorator]
        def hook(line: bytes) -> None:
            try:
                if not errors and isinstance(launch := parse_record(line), Launch):
                    run(launch)
            except BaseException as error:
                errors.append(error)

        self.library.recording_on_launch(hook)
        try:
            yield
        finally:
            self.library.recording_on_launch(None)
        if errors:
            raise errors[0]

    def register(self, address: int, size: int) -> int:
        """Pin host memory, and return the address by which kernels know it. Device 0 is left current."""
        host, mapped = ctypes.c_void_p(address), ctypes.c_uint64()
        pin, ask = _REGISTERING[self.backend]
        self.use_device(0)
        self.call(pin, host, ctypes.c_size_t(size), 0)
        self.call(ask, ctypes.byref(mapped), _DEVICE_POINTER, host)
        return mapped.value

    def fail(self, function: str, *, code: int, nth: int = 1) -> None:
        """Make the nth call from now of a function, or of any ("*"), return `code` once."""
        if self.library.recording_fail(function.encode(), ctypes.c_long(nth), code):
            raise RuntimeError("too many failures are pending")

    def clear_failures(self) -> int:
        """Forget the failures that have not happened, and return how many there were."""
        return int(self.library.recording_clear_failures())

    def live(self, kind: str) -> int:
        """Count "modules", "allocations", "events", "streams", "graphs", "contexts" or "retains" of primary ones.

        It also counts the "bytes" of device memory, and "pinned bytes".
        """
        count = int(self.library.recording_live(kind.encode()))
        if count < 0:
            raise ValueError(f"the driver does not count {kind!r}")
        return count

    def calls(self, function: str = "*") -> int:
        return int(self.library.recording_calls(function.encode()))

    def allocations(self) -> int:
        """How often memory of any kind has been allocated."""
        return int(self.library.recording_allocations())

    def waits(self) -> int:
        """How many calls have made the host wait for the device."""
        return int(self.library.recording_waits())
