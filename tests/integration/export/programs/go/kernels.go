package main

import (
	"math"

	all "example.com/gpu/all"
	"example.com/gpu/all/drydock"
)

// kernels makes the launches that zoo_launches.py expects, and then each kind of mistake.
func kernels() {
	grid, x, halves := drydock.Grid3D(2, 3, 4), at[float32](0), at[drydock.FP16](0)
	bias := x.Slice(4, 8)
	ok(all.Affine(drydock.WrapStream(0, 0x5000), grid, x, nil, 32, 1, drydock.Int(1), false))
	ok(all.Affine(on, grid, x, &bias, 32, 1, drydock.Float(0.25), true))
	ok(all.Convert(on, grid, halves, halves, "relu", "fp16", "a longer string"))
	ok(all.Scalars(on, grid, halves, -7, 1<<41+1, math.MaxUint64, true, 1.5))
	ok(all.Warps(on, grid, x, 3, 5, 4))
	ok(all.Warps(on, grid, x, 3, 5, 8))
	ok(all.Even(on, grid, x, 192, drydock.Int(128), false))
	tiles := x.Tensor(64, 96).Descriptor(32, 16)
	ok(all.Tiles(on, grid, tiles, 2))
	ok(all.Nothing(on, grid))
	expect(must(all.TunedSelect(on, x, 3)).BLOCK == 64)
	expect(must(all.AffineSelect(on, x, &bias, 32, 1, drydock.Float(0.25), true)).HAS_BIAS)
	ok(failed(all.EitherSelect(on, tiles.Arg(), drydock.String("tiled"))))
	allocatesNothing(func() {
		ok(all.Affine(on, drydock.Grid1D(0), x, &bias, 32, 1, drydock.Float(0.25), true))
		ok(all.Convert(on, drydock.Grid1D(0), halves, halves, "relu", "fp16", "a longer string"))
	})

	refused(all.Affine(on, grid, x, nil, 32, 2, drydock.Int(1), false), "strides[1]")
	refused(all.Warps(on, grid, x, 1<<32+3, 5, 4), "4294967299")
	refused(all.Warps(on, grid, x, 3, 5, 2), "num_warps")
	refused(all.Convert(on, grid, halves, halves, string(make([]byte, 5000)), "fp16", ""), "ACT")
	refused(all.Convert(on, grid, halves, halves, "relu", "fp16", "a longer string\x00"), "MODE")
	refused(all.Tiles(on, grid, nil, 2), "None")
	refused(all.Tiles(on, grid, x.Tensor(64, 96).Descriptor(32), 2), "its block has 1")
	refused(all.Tiles(on, grid, x.Tensor(1, 1, 1, 1, 1, 16).Descriptor(1, 1, 1, 1, 1, 16), 2), "rank")
	endless := make([]drydock.Arg, 1)
	endless[0] = drydock.Tuple(endless...)
	refused(all.Either(on, grid, endless[0], drydock.Omitted()), "nested")
}

func keywords() {
	x, y := at[float32](0), at[float32](1)
	ok(all.Go(on, drydock.Grid1D(1), x, y, x, 1001, 0.5, 256))
	ok(all.Preload_(on, drydock.Grid1D(2), x, y, x, 1001, 0.5, 256))
	must(all.GoSelectFunction(on, x.Tensor(3*256), y.Tensor(3*256), 0.5))
	must(all.X1(on, x.Tensor(4*256), y.Tensor(4*256), 0.5))
	ok(all.Preload(0))
}
