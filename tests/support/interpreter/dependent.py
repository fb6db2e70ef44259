"""Holds a kernel that may start early to the rule of `drydock.plan.kernels.dependent`."""

import numpy as np
from support.interpreter.operations import _LOAN_BITS, Builder, OutOfBounds


class DependentBuilder(Builder):
    def __init__(self, early_arguments):
        super().__init__()
        self._early_arguments = early_arguments
        self._has_waited = False

    def create_inline_asm(self, text, *rest):
        self._has_waited |= text.startswith("griddepcontrol.wait")
        return super().create_inline_asm(text, *rest)

    def _real(self, verb, pointers, mask):
        real = super()._real(verb, pointers, mask)
        used = [] if self._has_waited else pointers.data[np.broadcast_to(mask, pointers.data.shape)].tolist()
        for name, _, _ in (self._loans[loan - 1] for loan in {address >> _LOAN_BITS for address in used}):
            if verb != "reads" or name.partition("[")[0] not in self._early_arguments:
                raise OutOfBounds(f"it {verb} {name} before it waits for the launch ahead of it")
        return real

    def end_program(self):
        if not self._has_waited:
            raise OutOfBounds(f"program {self.grid_idx} ends before it waits for the launch ahead of it")
        self._has_waited = False
