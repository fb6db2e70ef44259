"""Runs eager torch with each operator's replacement in its place."""

from torch.utils._python_dispatch import TorchDispatchMode

from drydock.plan.operators.table import REPLACEMENTS


class Replacing(TorchDispatchMode):
    """Under `torch.inference_mode`, so that a composite operator arrives whole."""

    def __init__(self):
        super().__init__()
        self.replaced = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        with self:
            result = REPLACEMENTS.get(operator, lambda *_, **__: NotImplemented)(*args, **kwargs)
            self.replaced += result is not NotImplemented
            if result is NotImplemented and operator.has_kernel_for_dispatch_key("CompositeImplicitAutograd"):
                result = operator.decompose(*args, **kwargs)
        return operator(*args, **kwargs) if result is NotImplemented else result
