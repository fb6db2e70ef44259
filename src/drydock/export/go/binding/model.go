package drydock

// #include "calls.h"
import "C"

import (
	"maps"
	"runtime"
	"slices"
	"strings"
	"unsafe"
)

// WeightFlag changes how weights are taken.
type WeightFlag uint64

const (
	// Convert lets a weight be of another floating-point type than the model was built with.
	Convert WeightFlag = C.DRYDOCK_CONVERT_WEIGHTS
	// Ready says that no work is still writing the tensors that are bound, and so saves a wait for the device.
	Ready WeightFlag = C.DRYDOCK_TENSORS_ARE_READY
)

func bitsOf(flags []WeightFlag) (bits C.uint64_t) {
	for _, flag := range flags {
		bits |= C.uint64_t(flag)
	}
	return bits
}

// Weight is a tensor of any type, on a GPU or on the host.
type Weight struct {
	data   Arg
	layout Layout
	length int
}

// Weight is used where it lies if it is laid out as the model needs, and must then outlive the model.
func (t Tensor[T]) Weight() Weight { return Weight{t.Data.Arg(), t.Layout, t.Data.Len()} }

// HostWeight is a contiguous tensor that is copied to the device.
func HostWeight[T Element](elements []T, shape ...int) Weight {
	data := Ptr[T]{place: C.DRYDOCK_MEMORY_HOST << 8}.Arg()
	data.rest = unsafe.Pointer(unsafe.SliceData(elements))
	return Weight{data, contiguous(shape), len(elements)}
}

// Weights are a model's weights and constants on one device. Any number of instances may share them.
type Weights struct{ handle handle[*C.drydock_weights] }

func weightsOf(raw *C.drydock_weights, device int, outcome C.outcome) (*Weights, error) {
	if err := check(outcome); err != nil {
		return nil, err
	}
	return &Weights{handle[*C.drydock_weights]{raw: raw, device: device}}, nil
}

// LoadWeights is for generated code.
func (function Function) LoadWeights(device int, path string, flags []WeightFlag) (*Weights, error) {
	found, err := function.find()
	if err != nil {
		return nil, err
	}
	if strings.Contains(path, "\x00") {
		return nil, fail(ErrUsage, "%q is no path", path)
	}
	text := C.CString(path)
	defer C.free(unsafe.Pointer(text))
	var raw *C.drydock_weights
	outcome := C.go_load_weights(found, text, ordinal(device), bitsOf(flags), &raw)
	return weightsOf(raw, device, outcome)
}

// BindWeights is for generated code.
func (function Function) BindWeights(device int, tensors map[string]Weight, flags []WeightFlag) (*Weights, error) {
	found, err := function.find()
	if err != nil {
		return nil, err
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	var pairs []Arg
	count := 1
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		weight := tensors[name]
		if _, _, err := weight.layout.span(weight.length); err != nil || strings.Contains(name, "\x00") {
			return nil, fail(ErrWeights, "the weight %q has a bad name, or too few elements for its shape", name)
		}
		if weight.data.rest != nil {
			pinner.Pin(weight.data.rest)
			weight.data.bits = uint64(uintptr(weight.data.rest))
		}
		pairs = append(pairs, String(name), weight.data.as(C.DRYDOCK_TENSOR, unsafe.Pointer(&weight.layout)))
		count += 2*argWords + textWords(name) + tensorWords
	}
	words := make([]uint64, count)
	write(words, 0, pairs)
	named := (*C.drydock_named_tensor)(C.malloc(C.size_t(len(tensors)) * C.sizeof_drydock_named_tensor))
	defer C.free(unsafe.Pointer(named))
	var raw *C.drydock_weights
	outcome := C.go_bind_weights(found, (*C.uint64_t)(&words[0]), named, C.size_t(len(tensors)), ordinal(device),
		bitsOf(flags), &raw)
	return weightsOf(raw, device, outcome)
}

// Close gives up the weights. Their memory goes with the last instance that has them.
func (weights *Weights) Close() error {
	if weights != nil {
		C.drydock_release_weights(weights.handle.take())
	}
	return nil
}

// Instance is a model with state of its own. Its calls run in the order in which they were made, on any streams.
type Instance struct{ handle handle[*C.drydock_instance] }

// NewInstance makes a model with these weights. Close it when it is no longer needed.
func (weights *Weights) NewInstance() (*Instance, error) {
	if weights == nil {
		return nil, closed("set of weights")
	}
	shared, err := weights.handle.hold("set of weights", weights.handle.device)
	if err != nil {
		return nil, err
	}
	defer weights.handle.release()
	var raw *C.drydock_instance
	if err := check(C.go_create_instance(shared, &raw)); err != nil {
		return nil, err
	}
	return &Instance{handle[*C.drydock_instance]{raw: raw, device: weights.handle.device}}, nil
}

func (instance *Instance) hold(on Stream) (*C.drydock_instance, error) {
	if instance == nil {
		return nil, closed("model")
	}
	return instance.handle.hold("model", on.Device())
}

// Reset queues the return of all state to its initial value.
func (instance *Instance) Reset(on Stream) error {
	raw, err := instance.hold(on)
	if err != nil {
		return err
	}
	defer instance.handle.release()
	return check(C.go_reset_instance(raw, on.raw))
}

// Synchronize waits for the calls to finish, and returns [ErrFault] if one of them met a bad index.
func (instance *Instance) Synchronize() error {
	if instance == nil {
		return closed("model")
	}
	raw, err := instance.hold(DefaultStream(instance.handle.device))
	if err != nil {
		return err
	}
	defer instance.handle.release()
	return check(C.go_synchronize_instance(raw))
}

// Close waits for the calls to finish, frees the instance, and returns any [ErrFault] that was not yet reported.
func (instance *Instance) Close() error {
	if instance == nil {
		return nil
	}
	raw := instance.handle.take()
	if raw == nil {
		return nil
	}
	defer C.drydock_free_instance(raw)
	return check(C.go_synchronize_instance(raw))
}
