package drydock

// #include "drydock.h"
import "C"

import (
	"math"
	"unsafe"
)

// Arg is any argument, for a parameter that no one type fits. The zero value is [Omitted].
type Arg struct {
	head, bits, size uint64         // the words of a drydock_arg. Tensors and descriptors have those of their pointer
	rest             unsafe.Pointer // text, items, a Layout or a Tiling
}

const (
	kindMask        = 0xFF
	argWords        = C.sizeof_drydock_arg / 8
	tensorWords     = C.sizeof_drydock_tensor / 8
	descriptorWords = C.sizeof_drydock_descriptor / 8
)

// Omitted stands for the declared default, or the autotune config's value.
func Omitted() Arg { return Arg{} }

// None is Python's None.
func None() Arg { return Arg{head: C.DRYDOCK_NONE} }

// Bool is Python's True or False.
func Bool(value bool) Arg {
	if value {
		return Arg{head: C.DRYDOCK_BOOL, bits: 1}
	}
	return Arg{head: C.DRYDOCK_BOOL}
}

// Int is an integer. One that the kernel cannot hold is refused, not cut.
func Int(value int) Arg { return Arg{head: C.DRYDOCK_INT, bits: uint64(value)} }

// Uint is an integer that may need all 64 bits.
func Uint(value uint64) Arg {
	if value > math.MaxInt64 {
		return Arg{head: C.DRYDOCK_UINT, bits: value}
	}
	return Int(int(value))
}

// Float is a float of any width.
func Float(value float64) Arg { return Arg{head: C.DRYDOCK_FLOAT, bits: math.Float64bits(value)} }

// String is a string, or the name of a dtype ("fp16") or a function ("relu") that was a constexpr.
func String(text string) Arg {
	return Arg{head: C.DRYDOCK_STRING, size: uint64(len(text)), rest: unsafe.Pointer(unsafe.StringData(text))}
}

// Tuple is a tuple of the items.
func Tuple(items ...Arg) Arg {
	return Arg{head: C.DRYDOCK_TUPLE, size: uint64(len(items)), rest: unsafe.Pointer(unsafe.SliceData(items))}
}

// Arg is the pointer as an argument.
func (p Ptr[T]) Arg() Arg {
	return Arg{head: C.DRYDOCK_POINTER | uint64(p.place) | dtypeOf[T]()<<32, bits: p.address, size: p.bytes}
}

// OrNone is the pointer as an argument, or None for nil.
func OrNone[T Element](p *Ptr[T]) Arg {
	if p == nil {
		return None()
	}
	return p.Arg()
}

// Arg is the tensor as an argument.
func (t *Tensor[T]) Arg() Arg { return t.Data.Arg().as(C.DRYDOCK_TENSOR, unsafe.Pointer(&t.Layout)) }

// Arg is the descriptor as an argument, or None for nil.
func (d *Descriptor[T]) Arg() Arg {
	if d == nil {
		return None()
	}
	return d.Base.Arg().as(C.DRYDOCK_DESCRIPTOR, unsafe.Pointer(&d.Tiling))
}

func (arg Arg) as(kind uint64, rest unsafe.Pointer) Arg {
	return Arg{arg.head&^kindMask | kind, arg.bits, arg.size, rest}
}

func (arg Arg) raw() C.drydock_arg { return *(*C.drydock_arg)(unsafe.Pointer(&arg)) }
func (arg Arg) text() string       { return unsafe.String((*byte)(arg.rest), arg.size) }
func (arg Arg) items() []Arg       { return unsafe.Slice((*Arg)(arg.rest), arg.size) }
func (arg Arg) isOnDevice() bool   { return uint8(arg.head>>8) >= C.DRYDOCK_MEMORY_CUDA }
func (arg Arg) device() int        { return int(uint16(arg.head >> 16)) }

// isOff says whether the argument lies on another device. The runtime would follow it there, out of the stream's order.
func (arg Arg) isOff(on Stream) bool { return arg.isOnDevice() && arg.device() != on.Device() }

func (arg Arg) misplaced(on Stream) error {
	return fail(ErrRefused, "the memory at %#x is on device %d, but the stream is on device %d. Pass a stream of its device.",
		arg.bits, arg.device(), on.Device())
}
