package main

import (
	"bufio"
	"fmt"
	"math"
	"os"
	"slices"
	"unsafe"

	"example.com/gpu/all/drydock"
)

func memory() {
	on, other := must(drydock.NewStream(0)), must(drydock.NewStream(0))
	x, y := must(drydock.Upload(on, ramp(6, 1))), must(drydock.Alloc[float32](on, 6))
	ok(y.CopyFrom(on, x))
	ok(y.Slice(4, 6).Write(on, []float32{9}))
	ok(other.Wait(on))
	expect(slices.Equal(must(y.Tensor(3, 2).WithStrides(1, 3).Download(other)), []float32{0, 3, 1, 9, 2, 5}))
	expect(slices.Equal(must(y.Slice(1, 2).Tensor(3).WithStrides(0).Download(on)), []float32{1, 1, 1}))
	expect(len(must(must(drydock.Upload[int8](on, nil)).Tensor(4, 0).Download(on))) == 0)

	refused(x.Read(on, make([]float32, 7)), "has 6")
	refused(x.Slice(0, 5).CopyFrom(on, y), "has 5")
	for _, shape := range [][]int{{7}, {-1}, {2, 4}, {1 << 62, 4}} {
		refused(failed(x.Tensor(shape...).Download(on)), "does not fit")
	}
	refused(failed(drydock.Wrap[float32](uintptr(unsafe.Pointer(&ramp(1<<20, 1)[0])), 4)), "not in GPU memory")
	fails(failed(drydock.Alloc[float64](on, 1<<61)), drydock.ErrUsage, "no number of elements")
	expect(failed(drydock.Alloc[byte](on, 1<<50)) != nil)
	part := x.Slice(1, 3)
	fails(part.Free(), drydock.ErrUsage, "view")
	for range 2 {
		ok(x.Free())
		ok(on.Close())
	}
	defer func() { expect(recover() != nil) }()
	y.Slice(2, 7)
}

// floats prints each float32 that it reads as a float16 and a bfloat16, and then the float16 widened again.
func floats() {
	in, out := bufio.NewReader(must(os.Open(os.Args[2]))), bufio.NewWriter(os.Stdout)
	defer out.Flush()
	for bits := uint32(0); failed(fmt.Fscan(in, &bits)) == nil; {
		half, brain := drydock.ToFP16(math.Float32frombits(bits)), drydock.ToBF16(math.Float32frombits(bits))
		fmt.Fprintln(out, half, brain, math.Float32bits(half.Float32()), math.Float32bits(brain.Float32()))
	}
}
