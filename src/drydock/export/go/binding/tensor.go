package drydock

// #include "drydock.h"
import "C"

// Layout is a shape, outermost dimension first, with strides that count elements.
type Layout struct {
	rank           int
	shape, strides [C.DRYDOCK_MAX_DIMS]int
}

// contiguous keeps a rank that is too high, so that the call is refused.
func contiguous(shape []int) Layout {
	layout := Layout{rank: len(shape)}
	stride := 1
	for axis := copy(layout.shape[:], shape) - 1; axis >= 0; axis-- {
		layout.strides[axis] = stride
		stride *= shape[axis]
	}
	return layout
}

// Shape gives the size of each dimension.
func (layout Layout) Shape() []int { return layout.shape[:min(layout.rank, len(layout.shape))] }

// Strides gives the elements from one index of each dimension to the next.
func (layout Layout) Strides() []int { return layout.strides[:min(layout.rank, len(layout.strides))] }

// span counts the elements from the first to the last, and those of the tensor. It fails if they exceed the room.
func (layout *Layout) span(room int) (span, count int, err error) {
	shape, strides := layout.Shape(), layout.Strides()
	span, count = 1, 1
	for _, size := range shape {
		if size == 0 {
			return 0, 0, nil
		}
	}
	fits := room > 0 && layout.rank == len(shape)
	for axis := 0; fits && axis < len(shape); axis++ {
		steps, stride := shape[axis]-1, strides[axis]
		fits = steps == 0 || steps > 0 && stride >= 0 && stride <= (room-span)/steps && count <= 1<<48/shape[axis]
		span, count = span+steps*stride, count*shape[axis]
	}
	if !fits {
		return 0, 0, fail(ErrRefused, "the shape %v with the strides %v does not fit %d elements", shape, strides, room)
	}
	return span, count, nil
}

// Tensor is an input or a result of a function.
type Tensor[T Element] struct {
	Data Ptr[T] // starts at the first element
	Layout
}

// Tensor views p as a contiguous tensor. To measure a function, p may be the zero value.
func (p Ptr[T]) Tensor(shape ...int) Tensor[T] { return Tensor[T]{p, contiguous(shape)} }

// WithStrides gives the tensor other strides. It panics unless there is one for each dimension.
func (t Tensor[T]) WithStrides(strides ...int) Tensor[T] {
	if len(strides) != t.rank {
		panic("drydock: WithStrides takes one stride for each dimension")
	}
	copy(t.strides[:], strides)
	return t
}

// Download returns the elements in row-major order. It blocks until the stream's earlier work has run.
func (t Tensor[T]) Download(on Stream) ([]T, error) {
	span, count, err := t.span(t.Data.Len())
	if err != nil {
		return nil, err
	}
	stored := make([]T, span)
	if err := t.Data.Read(on, stored); err != nil {
		return nil, err
	}
	if t.Layout == contiguous(t.Shape()) {
		return stored, nil
	}
	elements := make([]T, count)
	for index := range elements {
		at, rest := 0, index
		for axis := t.rank - 1; axis >= 0; axis-- {
			at, rest = at+rest%t.shape[axis]*t.strides[axis], rest/t.shape[axis]
		}
		elements[index] = stored[at]
	}
	return elements, nil
}

// Tiling is the part of a [Descriptor] that has no element type.
type Tiling struct {
	Layout
	block       Layout
	PadWithNaN  bool
	RoundToTF32 bool
	GluonLayout string // as `drydock inspect` prints it, or empty for any
}

// Descriptor is Triton's host TensorDescriptor.
type Descriptor[T Element] struct {
	Base Ptr[T]
	Tiling
}

// Descriptor describes the tensor in blocks of this shape.
func (t Tensor[T]) Descriptor(block ...int) *Descriptor[T] {
	return &Descriptor[T]{t.Data, Tiling{Layout: t.Layout, block: contiguous(block)}}
}
