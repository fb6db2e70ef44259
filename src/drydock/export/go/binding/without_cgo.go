//go:build !cgo

package drydock

// The runtime is C. The compiler's message for this line gives the remedy.
var _ = set_CGO_ENABLED_to_1_and_install_a_C_compiler
