// The host time of a launch from Go, beside the same launch from C. Run `go generate && go build && ./go_launch add.dock`.
package main

//go:generate drydock build ../../examples/add/add.py -o add.dock
//go:generate drydock export add.dock --to go -o kernels

/*
#cgo CFLAGS: -I${SRCDIR}/kernels/drydock
#include "drydock.h"

static const drydock_kernel *kernel;

static int find(const char *path) {
  drydock_bundle *bundle;
  return drydock_open(path, &bundle) || drydock_find_kernel(bundle, "add", &kernel);
}

static int burst(int count, uintptr_t stream, uint64_t x, uint64_t y, uint64_t out, int64_t n) {
  int status = drydock_use_device((drydock_device){DRYDOCK_CUDA | DRYDOCK_HIP, 0});
  while (count--) {
    drydock_arg args[] = {drydock_pointer(x, DRYDOCK_FP32), drydock_pointer(y, DRYDOCK_FP32),
                          drydock_pointer(out, DRYDOCK_FP32), drydock_int(n), drydock_int(1024)};
    status |= drydock_launch(kernel, (drydock_grid){(n + 1023) / 1024, 1, 1}, args, 5, (void *)stream, NULL);
  }
  return status;
}
*/
import "C"

import (
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"add"
	"add/drydock"
)

// A burst is short enough that the driver's queue never fills.
const n, burst, rounds, most = 4096, 500, 201, 1.15

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	if len(os.Args) != 2 || C.find(C.CString(os.Args[1])) != 0 {
		log.Fatal("pass the path of add.dock")
	}
	on := must(drydock.NewStream(0))
	memory := must(drydock.Alloc[float32](on, 3*n))
	x, y, out := memory.Slice(0, n), memory.Slice(n, 2*n), memory.Slice(2*n, 3*n)
	fromC := func() {
		address := func(p drydock.Ptr[float32]) C.uint64_t { return C.uint64_t(p.Address()) }
		if C.burst(burst, C.uintptr_t(on.Handle()), address(x), address(y), address(out), n) != 0 {
			log.Fatal("a launch from C failed")
		}
	}
	fromGo := func() {
		for range burst {
			must(0, add.Add(on, drydock.Grid1D(drydock.Cdiv(n, 1024)), x, y, out, n))
		}
	}
	var times [2][]float64
	for range rounds {
		for index, path := range []func(){fromC, fromGo} {
			must(0, on.Synchronize())
			start := time.Now()
			path()
			times[index] = append(times[index], time.Since(start).Seconds()*1e6/burst)
		}
	}
	slices.Sort(times[0])
	slices.Sort(times[1])
	inC, inGo := times[0][rounds/2], times[1][rounds/2]
	verdict := map[bool]string{true: "meets", false: "MISSES"}[inGo/inC <= most]
	fmt.Printf("C      %7.3f us\nGo     %7.3f us\nGo / C %7.3f  %s %g\n", inC, inGo, inGo/inC, verdict, most)
}
