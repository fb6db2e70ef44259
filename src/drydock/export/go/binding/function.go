package drydock

/*
#cgo noescape go_measure
#cgo nocallback go_measure
#cgo noescape go_run
#cgo nocallback go_run
#include "calls.h"
*/
import "C"

import (
	"math"
	"unsafe"
)

// Output is a tensor that a function returns. It may start anywhere in its own memory, another output's or an input.
type Output[T Element] struct {
	Tensor[T]     // a measured one has no Data
	Needs     int // elements of memory that the call must be given for it
}

// Number holds the bits of a constant or a result, for generated code.
type Number uint64

func (number Number) Bool() bool     { return number != 0 }
func (number Number) Int() int       { return int(number) }
func (number Number) Uint() uint64   { return uint64(number) }
func (number Number) Float() float64 { return math.Float64frombits(uint64(number)) }

// Result is for generated code.
type Result struct{ raw C.drydock_output }

// Number is the value of a result that is no tensor.
func (result *Result) Number() Number { return *(*Number)(unsafe.Pointer(&result.raw.tensor.data.as)) }

// OutputOf is for generated code.
func OutputOf[T Element](result *Result) Output[T] {
	tensor := Tensor[T]{ptrOf[T](&result.raw.tensor.data), *(*Layout)(unsafe.Pointer(&result.raw.tensor.rank))}
	return Output[T]{tensor, Ptr[T]{bytes: uint64(result.raw.bytes) + uint64(unsafe.Sizeof(*new(T))) - 1}.Len()}
}

// Function is for generated code. Its methods take the arguments that calls.h lists, and return the workspace's bytes.
type Function struct {
	name string
	find func() (*C.drydock_function, error)
}

// Measure gives the results, and queues nothing.
func (function Function) Measure(on Stream, inputs int, results []Result, args ...Arg) (int, error) {
	return function.run(on, inputs, results, args, true, nil, nil)
}

// Call queues a function that has no model.
func (function Function) Call(on Stream, inputs int, results []Result, args ...Arg) (int, error) {
	return function.run(on, inputs, results, args, false, nil, nil)
}

// CallIn queues a function of the instance's model.
func (function Function) CallIn(instance *Instance, on Stream, inputs int, results []Result, args ...Arg) (int, error) {
	raw, err := instance.hold(on)
	if err != nil {
		return 0, err
	}
	defer instance.handle.release()
	return function.run(on, inputs, results, args, false, raw, nil)
}

// Bind records a call in the graph.
func (function Function) Bind(graph **Graph, on Stream, inputs int, results []Result, args ...Arg) (int, error) {
	var raw *C.drydock_graph
	bytes, err := function.run(on, inputs, results, args, false, nil, &raw)
	if err == nil {
		*graph = &Graph{handle[*C.drydock_graph]{raw: raw, device: on.Device()}}
	}
	return bytes, err
}

func (function Function) run(on Stream, inputs int, results []Result, args []Arg, onlyMeasures bool,
	instance *C.drydock_instance, graph **C.drydock_graph) (int, error) {
	found, err := function.find()
	if err != nil {
		return 0, err
	}
	var room [384]uint64
	words, err := encode(room[:], on, args)
	if err != nil {
		return 0, err
	}
	var (
		call    = C.go_call{found, C.size_t(inputs), C.size_t(len(results)), C.size_t(len(args))}
		outputs = (*C.drydock_output)(unsafe.Pointer(unsafe.SliceData(results)))
		bytes   C.uint64_t
		outcome C.outcome
	)
	if onlyMeasures {
		outcome = C.go_measure(call, on.raw, words, outputs, &bytes)
	} else {
		outcome = C.go_run(call, on.raw, words, outputs, &bytes, instance, graph)
	}
	if outcome.status == C.OTHER_DTYPE {
		return 0, fail(ErrRefused, "%s returns other dtypes for these inputs. Its comment lists them.", function.name)
	}
	return int(bytes), check(outcome)
}

// Graph is a recorded call. The memory that it was given must outlive its replays.
type Graph struct{ handle handle[*C.drydock_graph] }

// Replay queues all of the call's launches, for about the host time of one.
func (graph *Graph) Replay(on Stream) error {
	if graph == nil {
		return closed("graph")
	}
	raw, err := graph.handle.hold("graph", on.Device())
	if err != nil {
		return err
	}
	defer graph.handle.release()
	return check(C.go_replay(raw, on.raw))
}

// Close frees the graph. Replays that are queued still run, but on AMD they must have finished.
func (graph *Graph) Close() error {
	if graph != nil {
		C.drydock_free_graph(graph.handle.take())
	}
	return nil
}
