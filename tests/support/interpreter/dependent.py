"""Holds a kernel that may start early to the rule of `drydock.plan.kernels.dependent`."""

from support.interpreter.operations import Builder, OutOfBounds


class DependentBuilder(Builder):
    def __init__(self, early_arguments):
        super().__init__()
        self._early_arguments = early_arguments
        self._has_waited = False

    def create_inline_asm(self, text, *rest):
        self._has_waited |= text.startswith("griddepcontrol.wait")
        return super().create_inline_asm(text, *rest)

    def check_access(self, verb, name):
        if not self._has_waited and (verb != "reads" or name.partition("[")[0] not in self._early_arguments):
            raise OutOfBounds(f"it {verb} {name} before it waits for the launch ahead of it")

    def end_program(self):
        if not self._has_waited:
            raise OutOfBounds(f"program {self.grid_idx} ends before it waits for the launch ahead of it")
        self._has_waited = False
