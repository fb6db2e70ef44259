package drydock

/*
#cgo noescape go_launch
#cgo nocallback go_launch
#cgo noescape go_launch_plainly
#cgo nocallback go_launch_plainly
#cgo noescape go_select
#cgo nocallback go_select
#include "calls.h"
*/
import "C"

import (
	"sync"
	"unsafe"
)

// Bundle is for generated code, as are [Kernel], [Function] and [Result]. It opens at first use, and is never closed.
type Bundle struct {
	Kernels   []Kernel
	Functions []Function
}

// Kernel is for generated code.
type Kernel struct {
	find func() (*C.drydock_kernel, error)
}

// Grid counts programs along each axis, as in Triton. An axis of 0 launches nothing.
type Grid struct{ X, Y, Z int }

// Grid1D is the grid of a launch with one axis.
func Grid1D(x int) Grid { return Grid{x, 1, 1} }

// Grid2D is the grid of a launch with two axes.
func Grid2D(x, y int) Grid { return Grid{x, y, 1} }

// Grid3D is the grid of a launch with three axes.
func Grid3D(x, y, z int) Grid { return Grid{x, y, z} }

// Cdiv is the number of blocks that cover a size.
func Cdiv(size, block int) int { return (size + block - 1) / block }

// Embed takes the contents of a go:embed directive, which C may keep since they are never collected.
func Embed(data string, kernels, functions []string) *Bundle {
	open := sync.OnceValues(func() (bundle *C.drydock_bundle, err error) {
		err = check(C.go_open(data, &bundle))
		return bundle, err
	})
	bundle := new(Bundle)
	for _, name := range kernels {
		bundle.Kernels = append(bundle.Kernels, Kernel{finder(open, name,
			func(bundle *C.drydock_bundle, name *C.char, found **C.drydock_kernel) C.outcome {
				return C.go_find_kernel(bundle, name, found)
			})})
	}
	for _, name := range functions {
		bundle.Functions = append(bundle.Functions, Function{name, finder(open, name,
			func(bundle *C.drydock_bundle, name *C.char, found **C.drydock_function) C.outcome {
				return C.go_find_function(bundle, name, found)
			})})
	}
	return bundle
}

func finder[H any](open func() (*C.drydock_bundle, error), name string,
	find func(*C.drydock_bundle, *C.char, *H) C.outcome) func() (H, error) {
	return sync.OnceValues(func() (found H, err error) {
		bundle, err := open()
		if err == nil {
			text := C.CString(name)
			defer C.free(unsafe.Pointer(text))
			err = check(find(bundle, text, &found))
		}
		return found, err
	})
}

// Preload loads all that the device can run.
func (bundle *Bundle) Preload(device int) error {
	for _, kernel := range bundle.Kernels {
		found, err := kernel.find()
		if err == nil {
			err = check(C.go_preload_kernel(found, ordinal(device)))
		}
		if err != nil {
			return err
		}
	}
	for _, function := range bundle.Functions {
		found, err := function.find()
		if err == nil {
			err = check(C.go_preload_function(found, ordinal(device)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Launch takes the kernel's arguments, and then a name and a value for each option.
func (kernel Kernel) Launch(on Stream, grid Grid, options int, args ...Arg) error {
	found, err := kernel.find()
	if err != nil {
		return err
	}
	programs := C.drydock_grid{C.int64_t(grid.X), C.int64_t(grid.Y), C.int64_t(grid.Z)}
	var plain [24][argWords]uint64
	if options == 0 && encodePlainly(plain[:], on, args) {
		address, first := C.uintptr_t(uintptr(unsafe.Pointer(found))), (*C.drydock_arg)(unsafe.Pointer(&plain))
		return check(C.go_launch_plainly(address, on.raw, programs, first, C.size_t(len(args))))
	}
	var room [256]uint64
	words, err := encode(room[:], on, args)
	if err != nil {
		return err
	}
	return check(C.go_launch(found, on.raw, programs, words, C.size_t(len(args)-2*options), C.size_t(options)))
}

// Select takes what Launch does, and then the name of each constant.
func (kernel Kernel) Select(on Stream, constants []Number, options int, args ...Arg) error {
	found, err := kernel.find()
	if err != nil {
		return err
	}
	var room [256]uint64
	words, err := encode(room[:], on, args)
	if err != nil {
		return err
	}
	count, bits := len(args)-2*options-len(constants), (*C.uint64_t)(unsafe.SliceData(constants))
	return check(C.go_select(found, on.raw, words, C.size_t(count), C.size_t(options), bits, C.size_t(len(constants))))
}
