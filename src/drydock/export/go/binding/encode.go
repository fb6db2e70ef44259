package drydock

// #include "drydock.h"
import "C"

import "unsafe"

// encode writes the arguments as C has them, with offsets for pointers, so that the words hold no pointer of Go's.
// It allocates only if they do not fit the room, which callers keep on the stack.
func encode(room []uint64, on Stream, args []Arg) (*C.uint64_t, error) {
	count, err := wordsOf(on, args, 0)
	if err != nil {
		return nil, err
	}
	if count > len(room) {
		room = make([]uint64, count)
	}
	write(room, 0, args)
	return (*C.uint64_t)(unsafe.SliceData(room)), nil
}

// encodePlainly takes one pass, and only numbers and pointers. It fails unless a pointer shows the stream's device.
func encodePlainly(room [][argWords]uint64, on Stream, args []Arg) (isPlaced bool) {
	if len(args) > len(room) {
		return false
	}
	for index := range args {
		arg := &args[index]
		if kind := arg.head & kindMask; kind > C.DRYDOCK_FLOAT {
			if kind != C.DRYDOCK_POINTER || arg.isOff(on) {
				return false
			}
			isPlaced = isPlaced || arg.isOnDevice()
		}
		slot := &room[index]
		slot[0], slot[1], slot[2] = arg.head, arg.bits, arg.size
	}
	return isPlaced
}

// textWords leaves room for a zero at the end.
func textWords(text string) int { return len(text)/8 + 1 }

func wordsOf(on Stream, args []Arg, depth int) (int, error) {
	if depth > C.DRYDOCK_MAX_NESTING {
		return 0, fail(ErrRefused, "a tuple is nested more than %d deep", C.DRYDOCK_MAX_NESTING)
	}
	count := argWords * len(args)
	for _, arg := range args {
		if arg.isOff(on) {
			return 0, arg.misplaced(on)
		}
		switch arg.head & kindMask {
		case C.DRYDOCK_STRING:
			count += textWords(arg.text())
		case C.DRYDOCK_TENSOR:
			count += tensorWords
		case C.DRYDOCK_DESCRIPTOR:
			tiling := (*Tiling)(arg.rest)
			if tiling.block.rank != tiling.rank {
				return 0, fail(ErrRefused, "a descriptor has %d dimensions, but its block has %d", tiling.rank, tiling.block.rank)
			}
			count += descriptorWords + textWords(tiling.GluonLayout)
		case C.DRYDOCK_TUPLE:
			items, err := wordsOf(on, arg.items(), depth+1)
			if err != nil {
				return 0, err
			}
			count += items
		}
	}
	return count, nil
}

// write puts the arguments at an offset, followed by what they refer to. It returns the offset after that.
func write(words []uint64, at int, args []Arg) int {
	end := at + argWords*len(args)
	for index, arg := range args {
		slot := (*[argWords]uint64)(words[at+argWords*index:])
		*slot = [argWords]uint64{arg.head, arg.bits, arg.size}
		switch kind := arg.head & kindMask; kind {
		case C.DRYDOCK_STRING:
			slot[1], end = uint64(end), writeText(words, end, arg.text())
		case C.DRYDOCK_TUPLE:
			slot[1], end = uint64(end), write(words, end, arg.items())
		case C.DRYDOCK_TENSOR:
			*(*C.drydock_arg)(unsafe.Pointer(&words[end])) = arg.as(C.DRYDOCK_POINTER, nil).raw()
			*(*Layout)(unsafe.Pointer(&words[end+argWords])) = *(*Layout)(arg.rest)
			*slot, end = [argWords]uint64{kind, uint64(end)}, end+tensorWords
		case C.DRYDOCK_DESCRIPTOR:
			*slot, end = [argWords]uint64{kind, uint64(end)}, writeDescriptor(words, end, arg)
		}
	}
	return end
}

func writeText(words []uint64, at int, text string) int {
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&words[at])), len(text)), text)
	return at + textWords(text)
}

// descriptor is a drydock_descriptor with an offset for its pointer.
type descriptor struct {
	base                  C.drydock_arg
	rank, flags           uint32
	shape, strides, block [C.DRYDOCK_MAX_RANK]int
	layout                int
}

// These compile only where the types have C's sizes.
var (
	_ [8 * descriptorWords]byte          = [unsafe.Sizeof(descriptor{})]byte{}
	_ [8 * (tensorWords - argWords)]byte = [unsafe.Sizeof(Layout{})]byte{}
)

func writeDescriptor(words []uint64, at int, arg Arg) int {
	tiling, written := (*Tiling)(arg.rest), (*descriptor)(unsafe.Pointer(&words[at]))
	written.base, written.rank = arg.as(C.DRYDOCK_POINTER, nil).raw(), uint32(tiling.rank)
	copy(written.shape[:], tiling.shape[:])
	copy(written.strides[:], tiling.strides[:])
	copy(written.block[:], tiling.block.shape[:])
	if tiling.PadWithNaN {
		written.flags |= C.DRYDOCK_PAD_WITH_NAN
	}
	if tiling.RoundToTF32 {
		written.flags |= C.DRYDOCK_ROUND_TO_TF32
	}
	if tiling.GluonLayout != "" {
		written.layout = at + descriptorWords
	}
	return writeText(words, at+descriptorWords, tiling.GluonLayout)
}
