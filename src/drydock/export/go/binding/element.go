package drydock

// #include "drydock.h"
import "C"

import "math"

// These hold the bits of the floating-point types that Go lacks.
type (
	FP16     uint16
	BF16     uint16
	FP8E4NV  uint8 // e4m3fn
	FP8E5    uint8 // e5m2
	FP8E4B8  uint8 // e4m3fnuz
	FP8E5B16 uint8 // e5m2fnuz
	FP8E4B15 uint8
)

// Element is any type that GPU memory may hold.
type Element interface {
	bool | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64 |
		FP16 | BF16 | FP8E4NV | FP8E5 | FP8E4B8 | FP8E5B16 | FP8E4B15
}

func dtypeOf[T Element]() uint64 {
	switch any((*T)(nil)).(type) {
	case *bool:
		return C.DRYDOCK_U1
	case *int8:
		return C.DRYDOCK_I8
	case *int16:
		return C.DRYDOCK_I16
	case *int32:
		return C.DRYDOCK_I32
	case *int64:
		return C.DRYDOCK_I64
	case *uint8:
		return C.DRYDOCK_U8
	case *uint16:
		return C.DRYDOCK_U16
	case *uint32:
		return C.DRYDOCK_U32
	case *uint64:
		return C.DRYDOCK_U64
	case *FP16:
		return C.DRYDOCK_FP16
	case *BF16:
		return C.DRYDOCK_BF16
	case *float32:
		return C.DRYDOCK_FP32
	case *float64:
		return C.DRYDOCK_FP64
	case *FP8E4NV:
		return C.DRYDOCK_FP8E4NV
	case *FP8E5:
		return C.DRYDOCK_FP8E5
	case *FP8E4B8:
		return C.DRYDOCK_FP8E4B8
	case *FP8E5B16:
		return C.DRYDOCK_FP8E5B16
	default:
		return C.DRYDOCK_FP8E4B15
	}
}

// narrow rounds to the nearest float of 16 bits that has this many bits of fraction, with ties to even.
func narrow(value float32, fraction int) uint16 {
	sign, size := uint16(math.Float32bits(value)>>31<<15), math.Abs(float64(value))
	infinity, least := 0x7FFF>>fraction<<fraction, 2-1<<(14-fraction)
	if size != size {
		return sign | uint16(infinity|1<<(fraction-1))
	}
	exponent := min(max(math.Ilogb(size), least), 2-least)
	units := math.RoundToEven(math.Ldexp(size, fraction-exponent))
	return sign | uint16(min(float64((exponent-least)<<fraction)+units, float64(infinity)))
}

// ToFP16 rounds to the nearest value, with ties to even.
func ToFP16(value float32) FP16 { return FP16(narrow(value, 10)) }

// ToBF16 rounds to the nearest value, with ties to even.
func ToBF16(value float32) BF16 { return BF16(narrow(value, 7)) }

// Float32 is exact.
func (value FP16) Float32() float32 {
	bits := uint32(value>>15)<<31 | uint32(value&0x7FFF)<<13
	if value&0x7C00 == 0x7C00 {
		return math.Float32frombits(bits | 0xFF<<23)
	}
	return math.Float32frombits(bits) * 0x1p112
}

// Float32 is exact.
func (value BF16) Float32() float32 { return math.Float32frombits(uint32(value) << 16) }
