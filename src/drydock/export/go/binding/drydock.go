// Package drydock is the runtime of an exported bundle: GPU memory, streams, arguments and errors.
//
// It is safe for concurrent use, and no goroutine needs to lock its thread. The GPU's driver is loaded at first use.
// Give each goroutine its own stream and workspace if their work should overlap.
//
// A stream names its device, and memory on another is refused. A call leaves that device's primary context current on
// its thread, unless other code made one current. A function's sizes and a copy's are checked against each [Ptr], but a
// bare kernel's are not. A warm launch or call is one cgo call, and allocates nothing.
//
// Each export has its own copy of this package, so use [Wrap] and [WrapStream] to pass memory and streams between
// exports or libraries. Make all exports of one program with one release of Drydock.
package drydock

/*
#cgo CFLAGS: -std=gnu11
#cgo LDFLAGS: -pthread -ldl
#include "calls.h"
*/
import "C"

import (
	"fmt"
	"unsafe"
)

// Status is the kind of an [Error]. Test for one with errors.Is.
type Status int

const (
	ErrUsage    Status = C.DRYDOCK_ERROR_USAGE     // a malformed argument, or something that is closed
	ErrIO       Status = C.DRYDOCK_ERROR_IO        // a file cannot be read
	ErrDamaged  Status = C.DRYDOCK_ERROR_DAMAGED   // the bundle is damaged
	ErrTooNew   Status = C.DRYDOCK_ERROR_TOO_NEW   // the bundle needs a later runtime
	ErrNotFound Status = C.DRYDOCK_ERROR_NOT_FOUND // the bundle has nothing of that name
	ErrRefused  Status = C.DRYDOCK_ERROR_REFUSED   // nothing was built for the call, and nothing was launched
	ErrNoDriver Status = C.DRYDOCK_ERROR_NO_DRIVER // there is no driver, or no such device
	ErrTarget   Status = C.DRYDOCK_ERROR_TARGET    // nothing was built that this device can run
	ErrDriver   Status = C.DRYDOCK_ERROR_DRIVER    // a call of the driver failed
	ErrMemory   Status = C.DRYDOCK_ERROR_MEMORY    // memory ran out
	ErrWeights  Status = C.DRYDOCK_ERROR_WEIGHTS   // a weight is missing, or is not as the model was built
	ErrFault    Status = C.DRYDOCK_ERROR_FAULT     // an earlier call of the model met a bad index on the GPU
)

func (status Status) Error() string { return fmt.Sprintf("drydock: status %d", int(status)) }

// Error is the type of every error that this package returns.
type Error struct {
	Status  Status
	Message string // the cause and the remedy
}

func (err *Error) Error() string { return err.Message }
func (err *Error) Unwrap() error { return err.Status }

func fail(status Status, format string, values ...any) error {
	return &Error{status, fmt.Sprintf(format, values...)}
}

func check(outcome C.outcome) error {
	if outcome.status == C.DRYDOCK_OK {
		return nil
	}
	return failure(outcome)
}

func failure(outcome C.outcome) error {
	defer C.free(unsafe.Pointer(outcome.message))
	if outcome.message == nil {
		return fail(ErrMemory, "the host has no memory left for the message of status %d", outcome.status)
	}
	return &Error{Status(outcome.status), C.GoString(outcome.message)}
}
