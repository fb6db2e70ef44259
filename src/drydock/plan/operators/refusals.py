"""The operators that no plan can hold, each with what to write instead."""

from typing import Any

from drydock.plan.operators.table import Unsupported, replaces
from drydock.plan.operators.tensors import aten, is_mask

_SIZE = "The size of its result depends on the data."
_RANDOM = "It draws random numbers, and a function has no generator."
_REFUSALS = {
    "nonzero": f"{_SIZE} Use `torch.nonzero_static`, or keep the mask and use `torch.where`.",
    "masked_select": f"{_SIZE} Keep the mask, and use `torch.where`.",
    "_unique _unique2 unique_consecutive unique_dim unique_dim_consecutive": (
        f"{_SIZE} Sort, and mark each element that differs from the one before."
    ),
    "_pack_padded_sequence": f"{_SIZE} Pass the padded batch, and mask the result.",
    "multinomial": f"{_RANDOM} Pass uniform numbers in, and find them in `probabilities.cumsum(-1)`.",
    "randperm": f"{_RANDOM} Pass uniform numbers in, and take their `argsort`.",
    """_sample_dirichlet _standard_gamma bernoulli binomial cauchy exponential geometric log_normal normal
    normal_functional poisson rand rand_like randint randint_like randn randn_like random uniform""": (
        f"{_RANDOM} Pass them in as an argument."
    ),
    "embedding_renorm": (
        "With `max_norm`, each lookup rewrites the table. Apply `torch.renorm` to it once, and drop `max_norm`."
    ),
    """_linalg_eigh _linalg_eigvals _linalg_svd cholesky cholesky_inverse cholesky_solve geqrf linalg_cholesky_ex
    linalg_eig linalg_householder_product linalg_ldl_factor_ex linalg_ldl_solve linalg_lstsq linalg_lu
    linalg_lu_factor_ex linalg_lu_solve linalg_matrix_exp linalg_qr ormqr""": (
        "It needs a solver library. Compute it outside the function, and pass the result in or keep it as a buffer."
    ),
}


def _refuse(names: str, reason: str) -> None:
    def refuse(*args: Any, **options: Any) -> None:
        raise Unsupported(reason)

    for packet in (getattr(aten, name) for name in names.split() if hasattr(aten, name)):  # later releases lack some
        overloads = [getattr(packet, overload) for overload in packet.overloads()]
        replaces(*(overload for overload in overloads if not overload._schema.is_mutable))(refuse)


for _names, _reason in _REFUSALS.items():
    _refuse(_names, _reason)


@replaces(aten.index.Tensor)
def index(x: Any, indices: Any) -> Any:
    if any(map(is_mask, indices)):
        raise Unsupported(f"{_SIZE} Keep the mask, and use `torch.where`.")
    return NotImplemented
