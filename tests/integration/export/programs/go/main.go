// Runs one scenario: `scenarios NAME CHECKPOINT [values]`. Only a GPU gives values.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"example.com/gpu/all/drydock"
)

var (
	on        drydock.Stream
	hasValues = len(os.Args) > 3
)

func main() {
	map[string]func(){
		"kernels": kernels, "functions": functions, "model": model, "memory": memory, "goroutines": goroutines,
		"keywords": keywords, "floats": floats, "devices": devices, "no_gpu": noGPU, "values": values,
	}[os.Args[1]]()
}

func expect(truth bool, shown ...any) {
	if !truth {
		panic(fmt.Sprint("not as expected: ", shown))
	}
}

func ok(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	ok(err)
	return value
}

func failed[T any](_ T, err error) error { return err }

func fails(err error, status drydock.Status, words string) {
	var ours *drydock.Error
	expect(errors.Is(err, status) && errors.As(err, &ours) && strings.Contains(err.Error(), words), err)
}

func refused(err error, words string) { fails(err, drydock.ErrRefused, words) }

// at is memory that the recording driver makes up.
func at[T drydock.Element](index int) drydock.Ptr[T] {
	return must(drydock.Wrap[T](0x700000000000+uintptr(index)<<20, 1<<16))
}

func allocatesNothing(call func()) {
	var before, after runtime.MemStats
	call()
	runtime.ReadMemStats(&before)
	for range 100 {
		call()
	}
	runtime.ReadMemStats(&after)
	expect(after.Mallocs-before.Mallocs < 50, after.Mallocs-before.Mallocs)
}
