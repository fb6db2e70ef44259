package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"

	"add"
	other "add/drydock"
	all "example.com/gpu/all"
	"example.com/gpu/all/drydock"
)

func atOnce(count int, work func(index int)) {
	var group sync.WaitGroup
	for index := range count {
		group.Add(1)
		go func() {
			defer group.Done()
			work(index)
		}()
	}
	group.Wait()
}

// goroutines race to open both exports. Each then gets its own results and its own messages, on whichever thread.
func goroutines() {
	runtime.GOMAXPROCS(8)
	weights := sync.OnceValue(func() *drydock.Instance { return must(must(all.LoadWeights(0, os.Args[2])).NewInstance()) })
	atOnce(32, func(index int) {
		on, n := must(drydock.NewStream(0)), 256*(index+1)
		x, total := must(drydock.Upload(on, ramp(n, 1))), must(drydock.Upload(on, make([]float32, n)))
		theirs := other.WrapStream(0, on.Handle())
		shared := []other.Ptr[float32]{must(other.Wrap[float32](x.Address(), n)), must(other.Wrap[float32](total.Address(), n))}
		for round := range 20 {
			must(all.AddInto(on, total.Tensor(n), x.Tensor(n), float64(index)))
			runtime.Gosched()
			ok(add.Add(theirs, other.Grid1D(other.Cdiv(n, 1024)), shared[0], shared[1], shared[1], n))
			size := 200000 + 100*index + round
			refused(failed(all.ChainMeasure(on, x.Tensor(size))), fmt.Sprint(" is ", size, ","))
		}
		found := must(total.Tensor(n).Download(on))
		expect(!hasValues || slices.Equal(found, ramp(n, float32(20*(index+1)))), index)
		forward(weights(), on, int64(index), 1)
		ok(errors.Join(x.Free(), total.Free(), on.Close()))
	})
	atOnce(16, func(index int) {
		if index%8 == 7 {
			ok(weights().Close())
		} else if err := weights().Reset(on); err != nil {
			fails(err, drydock.ErrUsage, "closed")
		}
	})
}

// devices needs two. A goroutine's device is its stream's, whatever its thread did before.
func devices() {
	memories := []drydock.Ptr[float32]{must(drydock.Alloc[float32](on, 4)), must(drydock.Alloc[float32](drydock.DefaultStream(1), 4))}
	atOnce(8, func(index int) {
		for round := range 8 {
			device := (index + round) % 2
			ok(all.Tuned(drydock.DefaultStream(1-device), drydock.Grid1D(2-device), memories[1-device], 3))
			ok(all.Nothing(drydock.DefaultStream(device), drydock.Grid1D(1+device)))
		}
	})
	x := must(drydock.Alloc[float32](drydock.DefaultStream(1), 16))
	refused(all.Tuned(on, drydock.Grid1D(1), x, 3), "on device 1, but the stream is on device 0")
	refused(x.Write(on, ramp(16, 1)), "on device 1")
	model := must(must(all.LoadWeights(1, os.Args[2])).NewInstance())
	refused(model.Reset(on), "on device 1")
	for _, device := range []int{-1, 2, 1 << 32} {
		expect(all.Nothing(drydock.DefaultStream(device), drydock.Grid1D(1)) != nil, device)
	}
}
