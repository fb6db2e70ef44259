package main

import (
	"os"
	"slices"

	all "example.com/gpu/all"
	"example.com/gpu/all/drydock"
)

// forward looks up one row. `total` is what the state must hold.
func forward(model *drydock.Instance, on drydock.Stream, index int64, total float32) {
	ids, out := must(drydock.Upload(on, []int64{index})), must(drydock.Alloc[float32](on, 16))
	found := must(must(all.Forward(model, on, ids.Tensor(1), out)).Result.Download(on))
	for at := 0; hasValues && at < 16; at++ {
		wanted := 2 * (float32((16*int(index)+at)*at) + float32(at)/2 + total)
		expect(found[at] == wanted || index >= 32 && found[at] != found[at], found)
	}
	ok(ids.Free())
	ok(out.Free())
}

func model() {
	table := must(drydock.Upload(on, ramp(32*16, 1)))
	named := map[string]drydock.Weight{"head.weight": table.Tensor(32, 16).Weight()}
	fails(failed(all.BindWeights(0, named)), drydock.ErrWeights, "head.bias")
	named["head.bias"] = drydock.HostWeight(ramp(15, 0.5), 16)
	fails(failed(all.BindWeights(0, named)), drydock.ErrWeights, "too few elements")
	var narrow []drydock.FP16
	for _, value := range ramp(16, 0.5) {
		narrow = append(narrow, drydock.ToFP16(value))
	}
	named["head.bias"] = drydock.HostWeight(narrow, 16)
	fails(failed(all.BindWeights(0, named)), drydock.ErrWeights, "fp16")
	fails(failed(all.LoadWeights(0, os.Args[2]+".absent")), drydock.ErrIO, ".absent")
	threes, out := must(drydock.Upload(on, slices.Repeat([]float32{3}, 16))), must(drydock.Alloc[float32](on, 16))
	for _, weights := range []*drydock.Weights{must(all.LoadWeights(0, os.Args[2])), must(all.BindWeights(0, named, drydock.Convert))} {
		one, other := must(weights.NewInstance()), must(weights.NewInstance())
		ok(weights.Close())
		fails(failed(weights.NewInstance()), drydock.ErrUsage, "closed")
		must(all.Remember(one, on, threes.Tensor(16), out))
		forward(one, on, 7, 4)
		forward(other, on, 7, 1)
		ok(one.Reset(on))
		forward(one, on, 8, 1)
		forward(other, on, 32, 1)
		ok(one.Synchronize())
		ok(one.Close())
		if err := other.Close(); hasValues || err != nil {
			fails(err, drydock.ErrFault, "outside 0 to 31")
		}
		ok(other.Close())
		fails(failed(all.Remember(one, on, threes.Tensor(16), out)), drydock.ErrUsage, "closed")
		fails(failed(all.Remember(nil, on, threes.Tensor(16), out)), drydock.ErrUsage, "nil")
	}
}
