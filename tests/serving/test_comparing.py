"""The tolerance of `verify` can fail."""

import harness


def test_a_mask_does_not_widen_the_tolerance():
    harness.python(
        """
        import torch
        from drydock.launch.comparing import _difference

        def difference(ours, theirs, exact=False):
            data = [tensor.flatten().view(torch.uint8) for tensor in (ours, theirs, torch.zeros_like(theirs))]
            return _difference(*data, theirs.dtype, exact)

        torch.manual_seed(0)
        kept = torch.ones(64, 64).tril().bool()
        scores = torch.randn(64, 64).where(kept, -1e9)
        assert difference(scores * 1.0001, scores) is None
        assert "4096 elements differ" in difference(scores * 1.0001, scores, exact=True)
        assert difference((scores + 0.1).where(kept, -1e9), scores).startswith("2080 elements differ")
        assert "element 3 is 4" in difference(torch.tensor([0, 1, 2, 4]), torch.arange(4))
        """
    )
