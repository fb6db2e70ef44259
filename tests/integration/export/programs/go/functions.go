package main

import (
	"slices"

	all "example.com/gpu/all"
	"example.com/gpu/all/drydock"
)

// functions makes the calls that function_calls.py expects, and then each kind of mistake.
func functions() {
	x, y, out, workspace := at[float32](0), at[float32](1), at[float32](2), at[byte](3)
	none := drydock.Ptr[float32]{}
	sum := must(all.Add(on, x.Tensor(1001), y.Tensor(1001), out)).Result
	expect(sum.Data == out.Slice(0, 1001) && sum.Needs == 1001 && slices.Equal(sum.Shape(), []int{1001}))
	must(all.Add(on, at[drydock.FP16](0).Tensor(1001), at[drydock.FP16](1).Tensor(1001), at[drydock.FP16](2)))
	expect(must(all.AddInto(on, x.Tensor(1001), y.Tensor(1001), 0.25)).Result.Data.Address() == x.Address())
	graph, recorded, err := all.ChainBind(on, x.Tensor(1000), out, workspace)
	expect(err == nil && recorded.Result.Data.Address() == out.Address() && recorded.Workspace > 0, err)
	ok(graph.Replay(on))
	ok(graph.Close())
	ok(graph.Close())
	halves := must(all.Halves(on, x.Tensor(7), y.Tensor(7), out))
	expect(halves.Count == 3 && halves.Low.Data == out.Slice(0, 3) && halves.High.Data == out.Slice(3, 7))
	padded := must(all.PaddedTranspose(on, x.Tensor(32, 48), 3, out)).Result
	expect(slices.Equal(padded.Shape(), []int{48, 35}) && slices.Equal(padded.Strides(), []int{35, 1}))
	expect(len(must(all.TotalFunction(on, at[int32](0).Tensor(2048), at[int32](2))).Result.Shape()) == 0)
	must(all.Doubled(on, x.Tensor(20, 64), out))
	echo := must(all.Echo(on, at[int8](1).Tensor(1, 1, 1), true, -0.5))
	expect(echo.Workspace_.Data.Address() == y.Address() && echo.Class && echo.Inner_0 == -0.5)
	must(all.Idle(on))
	must(all.Attend(on, false, 4, drydock.None(), 1, "torch.float16"))
	allocatesNothing(func() { must(all.Add(on, none.Tensor(0), none.Tensor(0), none)) })

	fails(graph.Replay(on), drydock.ErrUsage, "closed")
	refused(failed(all.Attend(on, false, 5, drydock.None(), 1, "torch.float16")), "window_0 is 5, but was fixed at 4")
	refused(failed(all.AddInto(on, x.Tensor(1001), y.Slice(0, 1000).Tensor(1001), 1)), "x needs 4004 bytes")
	refused(failed(all.AddInto(on, x.Tensor(1001), y.Tensor(1001).WithStrides(2), 1)), "stride")
	refused(failed(all.Chain(on, x.Tensor(1001), out, workspace.Slice(0, 0))), "workspace needs")
	refused(failed(all.Chain(on, x.Tensor(1001), out.Slice(0, 1000), workspace)), "and was given 4000")
	refused(failed(all.Chain(on, x.Tensor(1001), out.Slice(4, 4), workspace)), "was given none")
	refused(failed(all.ChainMeasure(on, none.Tensor(100001))), "n from 0 to 100000")
	refused(failed(all.ChainMeasure(on, none.Tensor(1, 1, 1, 1, 1, 1, 1, 1, 1))), "rank 9")
}

func noGPU() {
	sizes := must(all.ChainMeasure(on, drydock.Ptr[float32]{}.Tensor(1000)))
	expect(sizes.Result.Needs == 1000 && sizes.Result.Data.Len() == 0 && sizes.Workspace >= 8000)
	fails(all.Nothing(on, drydock.Grid1D(1)), drydock.ErrNoDriver, "")
	fails(failed(drydock.Alloc[bool](on, 1)), drydock.ErrNoDriver, "")
}

func ramp(count int, step float32) []float32 {
	values := make([]float32, count)
	for index := range values {
		values[index] = float32(index) * step
	}
	return values
}

// values needs a GPU.
func values() {
	on := must(drydock.NewStream(0))
	x := must(drydock.Upload(on, ramp(32*48, 1)))
	sizes := must(all.ChainMeasure(on, x.Tensor(1001)))
	out, workspace := must(drydock.Alloc[float32](on, 4096)), must(drydock.Alloc[byte](on, sizes.Workspace))
	graph, chained, err := all.ChainBind(on, x.Tensor(1001), out, workspace)
	ok(err)
	ok(graph.Replay(on))
	expect(slices.Equal(must(chained.Result.Download(on)), ramp(1001, 32)))
	halves := must(all.Halves(on, x.Tensor(7), x.Tensor(7), out))
	expect(slices.Equal(must(halves.High.Download(on)), []float32{6, 8, 10, 12}))
	padded := must(must(all.PaddedTranspose(on, x.Tensor(32, 48), 3, out)).Result.Download(on))
	expect(padded[35+2] == 2*48+1 && padded[34] == -1)
	expect(slices.Equal(must(must(all.Doubled(on, x.Tensor(20, 64), out)).Result.Download(on)), ramp(20*64, 2)))
}
