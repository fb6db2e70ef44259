package drydock

// #include "calls.h"
import "C"

import "math"

// Stream is a queue of work on one device. The zero value is the default stream of device 0.
type Stream struct {
	raw   C.go_stream
	owned bool
}

// ordinal gives a number that no device has in place of a negative one, which in C means the thread's own device.
func ordinal(device int) C.int32_t { return C.int32_t(min(uint(device), math.MaxInt16)) }

// DefaultStream is the device's default stream.
func DefaultStream(device int) Stream { return WrapStream(device, 0) }

// WrapStream borrows a CUstream or hipStream_t of the device's primary context.
func WrapStream(device int, handle uintptr) Stream {
	return Stream{raw: C.go_stream{handle: C.uintptr_t(handle), device: ordinal(device)}}
}

// NewStream creates a stream that does not wait for the default one. Close it when it is no longer needed.
func NewStream(device int) (Stream, error) {
	on := DefaultStream(device)
	err := check(C.go_create_stream(&on.raw))
	on.owned = err == nil
	return on, err
}

// Device is the number of the stream's GPU.
func (on Stream) Device() int { return int(on.raw.device) }

// Handle is the CUstream or hipStream_t.
func (on Stream) Handle() uintptr { return uintptr(on.raw.handle) }

// Synchronize blocks until the work queued so far has run.
func (on Stream) Synchronize() error { return check(C.go_synchronize_stream(on.raw)) }

// Wait makes later work on this stream wait for the work queued so far on the other. It does not block.
func (on Stream) Wait(other Stream) error {
	if other.raw.device != on.raw.device {
		return fail(ErrRefused, "the streams are on devices %d and %d. Synchronize the other one.", on.Device(), other.Device())
	}
	return check(C.go_order_streams(other.raw, on.raw))
}

// Close destroys a stream from [NewStream], whose queued work still runs. No copy of it may be used afterwards.
func (on *Stream) Close() error {
	if !on.owned {
		return nil
	}
	closed := on.raw
	*on = DefaultStream(on.Device())
	return check(C.go_destroy_stream(closed))
}
