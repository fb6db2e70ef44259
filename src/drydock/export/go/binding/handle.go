//go:build cgo

package drydock

import "sync"

// handle lets Close wait for the calls that use a C object, and refuses those that come after it.
type handle[H comparable] struct {
	lock   sync.RWMutex
	raw    H
	device int
}

func closed(what string) error { return fail(ErrUsage, "the %s is nil or closed", what) }

// hold must be followed by release, unless it fails.
func (h *handle[H]) hold(what string, device int) (raw H, err error) {
	if device != h.device {
		return raw, fail(ErrRefused, "the %s is on device %d, but the stream is on device %d. Pass a stream of its device.",
			what, h.device, device)
	}
	h.lock.RLock()
	if h.raw == raw {
		h.lock.RUnlock()
		return raw, closed(what)
	}
	return h.raw, nil
}

func (h *handle[H]) release() { h.lock.RUnlock() }

// take gives nil to all but its first caller.
func (h *handle[H]) take() (raw H) {
	h.lock.Lock()
	defer h.lock.Unlock()
	raw, h.raw = h.raw, raw
	return raw
}
