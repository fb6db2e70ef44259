// Adds two vectors on the GPU. Run `go generate && go build && ./example`.
package main

//go:generate drydock build ../add/add.py -o add.dock
//go:generate drydock export add.dock --to go -o kernels

import (
	"fmt"
	"log"
	"os"

	"add"
	"add/drydock"
)

func sum(on drydock.Stream, left, right []float32) ([]float32, error) {
	n := len(left)
	x, err := drydock.Upload(on, left)
	if err != nil {
		return nil, err
	}
	defer x.Free()
	y, err := drydock.Upload(on, right)
	if err != nil {
		return nil, err
	}
	defer y.Free()
	if err := add.Add(on, drydock.Grid1D(drydock.Cdiv(n, 1024)), x, y, x, n); err != nil {
		return nil, err
	}
	return x.Tensor(n).Download(on)
}

func main() {
	left, right := make([]float32, 5001), make([]float32, 5001)
	for i := range left {
		left[i], right[i] = float32(i), 0.5
	}
	found, err := sum(drydock.DefaultStream(0), left, right)
	if err != nil {
		log.Fatal(err)
	}
	wrong := 0
	for i, value := range found {
		if value != left[i]+right[i] {
			wrong++
		}
	}
	fmt.Printf("%d of %d results are wrong\n", wrong, len(found))
	os.Exit(min(wrong, 1))
}
