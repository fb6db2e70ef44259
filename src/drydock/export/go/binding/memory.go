package drydock

// #include "calls.h"
import "C"

import (
	"math"
	"unsafe"
)

// Ptr is a range of elements in GPU memory. Like a slice, it is a view that is cheap to copy. The zero value is empty.
type Ptr[T Element] struct {
	address, bytes uint64
	place          uint32 // a drydock_arg's memory and device, where its first word has them
	owned          bool
}

func bytesOf[T Element](count int) (uint64, error) {
	size := int(unsafe.Sizeof(*new(T)))
	if count < 0 || count > math.MaxInt/size {
		return 0, fail(ErrUsage, "%d is no number of elements", count)
	}
	return uint64(count * size), nil
}

// ptrOf drops the address of an empty range, since to the runtime a size of 0 means any size.
func ptrOf[T Element](raw *C.drydock_arg) Ptr[T] {
	words := (*[argWords]uint64)(unsafe.Pointer(raw))
	if raw.size == 0 {
		return Ptr[T]{}
	}
	return Ptr[T]{address: words[1], bytes: words[2], place: uint32(words[0]) &^ kindMask}
}

// Alloc allocates elements on the stream's device, and does not clear them. The garbage collector never frees them.
func Alloc[T Element](on Stream, count int) (Ptr[T], error) {
	bytes, err := bytesOf[T](count)
	if bytes == 0 {
		return Ptr[T]{}, err
	}
	var raw C.drydock_arg
	if err := check(C.go_allocate(on.raw.device, C.uint64_t(bytes), &raw)); err != nil {
		return Ptr[T]{}, err
	}
	p := ptrOf[T](&raw)
	p.owned = true
	return p, nil
}

// Upload allocates a copy of the elements.
func Upload[T Element](on Stream, host []T) (Ptr[T], error) {
	p, err := Alloc[T](on, len(host))
	if err == nil {
		if err = p.Write(on, host); err != nil {
			_ = p.Free()
		}
	}
	return p, err
}

// Wrap borrows elements that something else allocated: device memory of a primary context, or pinned or managed memory.
func Wrap[T Element](address uintptr, count int) (Ptr[T], error) {
	bytes, err := bytesOf[T](count)
	if bytes == 0 {
		return Ptr[T]{}, err
	}
	raw := Ptr[T]{address: uint64(address), bytes: bytes}.Arg().raw()
	if err := check(C.go_locate(&raw)); err != nil {
		return Ptr[T]{}, err
	}
	if raw.memory == C.DRYDOCK_MEMORY_HOST {
		return Ptr[T]{}, fail(ErrRefused, "%#x is not in GPU memory. Copy the elements there with Upload.", address)
	}
	return ptrOf[T](&raw), nil
}

// Free releases memory from [Alloc] or [Upload], and empties p. The work that uses it must have run, and no copy or
// slice of it may be used afterwards.
func (p *Ptr[T]) Free() error {
	if p.bytes == 0 {
		return nil
	}
	if !p.owned {
		return fail(ErrUsage, "this is a view of memory. Free the Ptr that Alloc or Upload returned.")
	}
	freed := p.Arg().raw()
	*p = Ptr[T]{}
	return check(C.go_free(freed))
}

// Len is the number of elements.
func (p Ptr[T]) Len() int { return int(p.bytes / uint64(unsafe.Sizeof(*new(T)))) }

// Address is that of the first element on the device.
func (p Ptr[T]) Address() uintptr { return uintptr(p.address) }

// Slice is p[from:to], and panics where that would.
func (p Ptr[T]) Slice(from, to int) Ptr[T] {
	count, size := len(make([]struct{}, p.Len())[from:to]), uint64(unsafe.Sizeof(*new(T)))
	if count == 0 {
		return Ptr[T]{}
	}
	return Ptr[T]{address: p.address + uint64(from)*size, bytes: uint64(count) * size, place: p.place}
}

// Write copies the host's elements to the start of p, in the stream's order. They may be changed once it returns.
func (p Ptr[T]) Write(on Stream, host []T) error {
	return p.transfer(on, p.Arg(), None(), unsafe.SliceData(host), len(host))
}

// Read fills the host's slice from the start of p. It blocks until the stream's earlier work has run.
func (p Ptr[T]) Read(on Stream, host []T) error {
	return p.transfer(on, None(), p.Arg(), unsafe.SliceData(host), len(host))
}

// CopyFrom queues a copy of the source to the start of p. The two must not overlap.
func (p Ptr[T]) CopyFrom(on Stream, source Ptr[T]) error {
	return p.transfer(on, p.Arg(), source.Arg(), nil, source.Len())
}

func (p Ptr[T]) transfer(on Stream, to, from Arg, host *T, count int) error {
	switch {
	case count > p.Len():
		return fail(ErrRefused, "cannot copy %d elements: the GPU memory has %d", count, p.Len())
	case count == 0:
		return nil
	case to.isOff(on):
		return to.misplaced(on)
	case from.isOff(on):
		return from.misplaced(on)
	}
	bytes, _ := bytesOf[T](count)
	return check(C.go_copy(on.raw, to.raw(), from.raw(), unsafe.Pointer(host), C.uint64_t(bytes)))
}
