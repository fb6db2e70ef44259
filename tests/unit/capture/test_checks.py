"""Which checks are waived, which fail, and which reads warn. A comment marks each line where that must happen."""

import re
import textwrap

import pytest

PRELUDE = """\
import math, sys, numpy as np, torch
from drydock.capture import hand_to_kernel
def launch(*arguments): hand_to_kernel(arguments)
x, plain = torch.ones(2, 4, device="cuda").unbind()
x, plain, ref = x.clone(), plain.clone(), x + 1
out = torch.empty_like(x)
launch(x, out)
"""

WAIVED = {
    "tensor conditions": """
        assert torch.equal(out, ref)  # waived
        assert torch.allclose(out, ref), f"off by {(out - ref).abs().max():.3f}"  # waived
        assert (out == 2).all()  # waived
        assert out.tolist() == [2.0] * 4  # waived
        assert out.shape == (4,) and out.sum().item() == 8 and plain.is_cuda  # waived
        assert not (out != ref).any() or False  # waived
        assert all(value == 2 for value in out)  # waived
        assert out.nonzero().shape[0] == 4  # waived
        assert len(plain[out > 0]) == 4  # waived
        assert torch.equal(out, out)
    """,
    "sizes that the data decides": """
        assert torch.equal(out.nonzero(), ref.nonzero())  # waived
        assert torch.equal(plain[out > 0], plain)  # waived
        got = out.cpu().numpy()
        assert np.array_equal(got[got > 0], np.full(4, 2))  # waived
        assert np.array_equal(np.where(got)[0], range(4))  # waived
        assert np.array_equal(got, np.full(4, 2))  # waived
        assert out.nonzero().tolist() == [[0], [1], [2], [3]]  # waived
        distinct = sorted({value for value in out.tolist()})
        assert distinct == [1, 2]  # waived
        taken = []
        for value in out.tolist():  # warns
            if not value:
                break
            taken.append(1)
        assert taken == [1] * 4  # waived
        assert torch.equal(out, torch.ones(9, device="cuda")) or torch.equal(out, ref)  # waived
        assert not torch.equal(out, ref[:3])
    """,
    "conditions after a waived one": """
        found = [i for i, value in enumerate(out.tolist()) if value]
        assert found and found[0] == 0  # waived
        assert out.any() and plain[out > 0].max() == 1 and 1 / out.sum().item()  # waived
        assert torch.equal(out, ref) and torch.allclose(out, ref) and out.shape == (4,)  # waived
        assert (out == torch.tensor(2.0)).all() and all(out[i] == ref[i] for i in range(4))  # waived
    """,
    "derived tensors": """
        assert out[1:].view(3, 1).T.half().cpu().sum() == 6  # waived
        plain[:2].copy_(out[:2])
        assert plain.sum() == 6  # waived
        total = torch.zeros(4, device="cuda")
        torch.add(out, 1, out=total)
        assert total[0] == 3  # waived
        assert torch.cat([ref, out]).min() == 2  # waived
        assert torch.tensor([out[0], out[1]]).sum() == 4  # waived
        assert __import__("copy").deepcopy(out)[0] == 2  # waived
    """,
    "descriptors and tuples": """
        class Descriptor: base = ref
        launch(None, 3, (1, [plain]), Descriptor())
        assert plain[0] == 5  # waived
        assert ref[0] == 5  # waived
    """,
    "checking functions": """
        torch.testing.assert_close(out, ref)  # waived
        torch.testing.assert_close(actual=ref, expected=out, msg="differs")  # waived
        torch.testing.assert_close({"a": out, "b": plain}, {"a": ref, "b": plain})  # waived
        torch.testing.assert_close(out.sum().item(), 8.0)  # waived
        torch.testing.assert_close(out.half(), ref, check_dtype=False)  # waived
        torch.testing.assert_close(out.nonzero(), ref.nonzero())  # waived
        np.testing.assert_allclose(out.cpu().numpy() * 2, np.full(4, 4.0))  # waived
        np.testing.assert_array_equal(out.cpu(), [2, 2, 2, 2])  # waived
        np.testing.assert_array_less(1, out.cpu().numpy())  # waived
        np.testing.assert_equal(int(out[0]), 2)  # waived
    """,
    "unittest": """
        import unittest
        class Kernel(unittest.TestCase):
            def test_values(self):
                self.assertTrue(torch.allclose(out, ref))  # waived
                error = (out - ref).abs().max().item()
                self.assertLess(error, 1e-3)  # waived
                self.assertEqual(out.tolist(), [2] * 4)  # waived
                self.assertEqual(out[0], 2)  # waived
        unittest.main()
    """,
    "python values": """
        error = (out - ref).abs().max().item()
        assert error < 1e-3  # waived
        ok = torch.allclose(out, ref)
        assert ok  # waived
        relative = float(error) / 2
        assert math.isclose(relative, 0)  # waived
        first, *rest = out.tolist()
        assert rest[0] == 2  # waived
        wrong = [i for i, value in enumerate(out.tolist()) if value != 2]
        assert len(wrong) == 0  # waived
        assert (largest := out.max().item()) == 2  # waived
        assert largest == 2  # waived
    """,
    "numpy values": """
        got = out.cpu().numpy()
        difference = np.abs(got - 2).max()
        assert difference < 1e-3  # waived
        assert np.allclose(got, 2)  # waived
        host = torch.zeros(4)
        view = host.numpy()
        launch(host)
        assert view.sum() == 8  # waived
    """,
    "helpers": """
        def error_of(a, b):
            difference = (a - b).abs().max()
            return difference.item()
        def check(name, error, limit=1e-3):
            assert error < limit, name  # waived
        def agrees(a, b):
            if error_of(a, b) > 0.1:
                return False
            return True
        def main():
            check("first", error_of(out, ref))
            error = error_of(out, ref)
            check(name="second", error=error)
            assert agrees(out, ref)  # waived
            def nested():
                assert error == 0  # waived
            nested()
        main()
    """,
    "loops and containers": """
        errors, worst, results, passed = [], 0, {}, True
        for tensor in (out, ref):
            errors.append((tensor - 2).abs().max().item())
            worst = max(worst, (tensor - 2).abs().max().item())
            results["error"] = errors[0]
            if not torch.equal(tensor, ref):
                passed = False
        assert max(errors) == 0  # waived
        assert worst == 0  # waived
        assert results["error"] == 0  # waived
        assert passed  # waived
        for _ in range(3):
            value = out[0].item()
            assert value == 2  # waived
        for got, wanted in zip(out.tolist(), [2] * 4):
            assert got == wanted  # waived
        if not torch.equal(out, ref):
            assert False, "mismatch"  # waived
    """,
    "collected failures": """
        import pytest
        errors = []
        if not torch.equal(out, ref):
            errors.append(f"wrong: {out.sum()}")
        if out.shape != (4,):
            errors.append(f"wrong: {out.shape}")
            errors.append("shape")
        assert len(errors) == 0  # waived
        assert out.tolist() == pytest.approx([2.0] * 4)  # waived
    """,
    "stored by another function": """
        class Report:
            def measure(self):
                self.error = (out - ref).abs().max().item()  # warns
            def check(self):
                assert self.error == 0  # waived
        errors = []
        def collect():
            errors.append(out[0].item() - 2)  # warns
        report = Report()
        report.measure()
        report.check()
        collect()
        assert errors == [0]  # waived
    """,
    "records and generators": """
        import dataclasses
        @dataclasses.dataclass
        class Case:
            size: int
            error: float
        def cases():
            for size in (2, 4):
                yield Case(size=size, error=(out - ref)[:size].abs().max().item())
        for case in cases():
            assert case.error == 0  # waived
    """,
    "other threads": """
        from concurrent.futures import ThreadPoolExecutor
        def error_of(size):
            return (out - ref)[:size].abs().max().item()  # warns
        errors = list(ThreadPoolExecutor().map(error_of, [2, 4]))
        assert max(errors) == 0  # waived
    """,
    "several lines, without autograd": """
        with torch.inference_mode():
            assert (  # waived
                (out - ref)
                .abs()
                .max()
                .item()
                < 1e-3
            ), "differs"
    """,
    "gradients": """
        class Double(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return x * 2
            @staticmethod
            def backward(ctx, dy):
                dx = torch.empty_like(dy)
                launch(dx)
                return dx
        weight = torch.ones(4, device="cuda", dtype=torch.float64, requires_grad=True)
        Double.apply(weight.exp()).sum().backward()
        assert weight.grad.min() > 0  # waived
        assert torch.autograd.gradcheck(Double.apply, weight)  # waived
    """,
    "graph replay": """
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            doubled = plain * 2
        plain.fill_(5)
        graph.replay()
        assert doubled[0] == 10  # waived
    """,
    "operators that reject zeros": """
        assert torch.multinomial(out, 1).shape == (1,)
        assert (plain.long() // out.long()).dtype == torch.int64
        torch._assert_async(out[0] == 2)  # waived
    """,
    "branches that fail": """
        import unittest
        if not torch.allclose(out, ref):  # waived
            print(out.tolist())
            raise ValueError(f"off by {(out - ref).abs().max()}")
        if (out != ref).any() or out.shape != (4,):  # waived
            sys.exit(1)
        error = (out - ref).abs().max().item()
        if error > 1e-3:  # waived
            unittest.TestCase().fail("differs")
        if error < 1e-3:  # waived
            launch(plain)
        else:
            raise SystemExit("differs")
        found = [i for i, value in enumerate(out.tolist()) if value]
        if not found or found[0] != 0:  # waived
            raise RuntimeError
        assert plain[0] == 5  # waived
        sys.exit(0 if error == 0 else 1)  # waived
    """,
    "helpers that raise": """
        def close(a, b):
            wrong = torch.nonzero(a != b)
            if (count := (a != b).sum().item()) >= 1:  # waived
                lines = [str(count)]
                for index in wrong[:3]:
                    lines.append(f"{a[index]} is not {b[index]}")
                raise AssertionError(lines)
        def or_else(a, b):
            if torch.equal(a, b):  # waived
                return a
            message = f"{a} differs"
            raise ValueError(message)
        def lenient(a, b, strict=True):
            if not torch.equal(a, b):
                if strict:  # waived
                    raise ValueError
                print("differs")
        def main():
            try:
                close(out, ref), lenient(out, ref)
                assert or_else(out, ref) is out
            except Exception as error:
                sys.exit(str(error))
            for tolerance in (1e-5, 1e-3):
                if torch.allclose(out, ref, atol=tolerance):  # waived  # warns
                    break
            else:
                raise ValueError
            if out.sum() != 8:  # waived
                return 1
            return int(not torch.equal(out, ref))  # waived
        sys.exit(main())
    """,
    "helpers that only fail": """
        def die(message):
            "Its doc."
            print(message)
            raise ValueError(message)
        if out.ndim != 1 or not torch.equal(out, ref):  # waived
            die("differs")
        assert die.__doc__ == "Its doc."
    """,
    "short circuits and conditional expressions": """
        from failing import die as imported, leave
        def die(message="differs"):
            raise ValueError(message)
        close = torch.equal(out, ref)
        close or die()  # waived
        not close and die()  # waived
        close or sys.exit("differs")  # waived
        out.ndim == 2 or torch.allclose(out, ref) or imported()  # waived
        out.ndim == 1 and close or imported()  # waived
        error = (out - ref).abs().max().item()
        error is not None and error < 1e-3 or leave("differs")  # waived
        launch(plain) if close else die()  # waived
        imported() if (out != ref).any() else print("same")  # waived
        kept = out if close else die()  # waived
        assert kept is out
        checked = close or imported()  # waived
        [value == 2 or imported() for value in out.tolist()]  # waived
        errors = []
        close or errors.append("differs")
        assert not errors  # waived
        assert plain[0] == 5  # waived
    """,
    "a status that gathers": """
        EXIT_FAILURE = 3
        def compare(a, b):
            if a.shape != b.shape:
                return 2
            return 0 if torch.equal(a, b) else 1  # waived
        close = torch.equal(out, ref)
        if not close:  # waived
            sys.exit(EXIT_FAILURE)
        status = int(not close)  # waived
        for tensor in (out, ref):
            if tensor.shape != (4,):
                status = 2
            if not torch.equal(tensor, ref):  # waived
                status += 1
            status |= compare(tensor, ref)
        wrong = (out != ref).sum().item()  # waived
        status += np.abs(out.cpu().numpy() - 2).max() > 1e-3  # waived
        status = max(status, wrong)
        if status:
            sys.exit(int(status))
        launch(plain)
        assert plain[0] == 5  # waived
        raise SystemExit(int(status))
    """,
    "a status that starts as a failure": """
        def finish(code):
            sys.exit(code)
        def main():
            status = 1
            if torch.equal(out, ref):  # waived
                status = 0
            return status
        result = main()
        finish(result or (out != ref).any().item())  # waived
    """,
    "a status in an attribute or a tuple": """
        class Report:
            def check(self):
                self.status = not torch.equal(out, ref)  # waived
        def compare():
            return "sums", 0 if out.sum() == 8 else 1  # waived
        (report := Report()).check()
        name, status = compare()
        sys.exit(report.status or status)
    """,
    "a negated flag": "ok = torch.equal(out, ref)\nsys.exit(not ok)  # waived",
    "a converted flag": "ok = torch.equal(out, ref)\nraise SystemExit(int(not ok))  # waived",
    "a count of failures": """
        errors = [] if torch.equal(out, ref) else ["differs"]
        sys.exit(len(errors))  # waived
    """,
    "match": """
        from failing import die
        match out.sum().item():
            case 8 | 9:  # waived
                launch(plain)
            case _:
                raise ValueError
        match torch.equal(out, ref), out.ndim:
            case True, 1:  # waived
                pass
            case _:
                die()
        match (out - ref).abs().max().item():
            case error if error > 1e-3:  # waived
                raise ValueError(error)
        match torch.allclose(out, ref):
            case False:  # waived
                sys.exit(1)
        match out.tolist():
            case [2, 2, 2, 2]:  # waived
                pass
            case _:
                raise ValueError
        mode = "raise"
        if not torch.equal(out, ref):
            match mode:
                case "raise":  # waived
                    raise ValueError
        match len(out), "a":
            case 4, "b":
                raise ValueError
            case 4, _ if error:
                seen = True
        assert seen and plain[0] == 5  # waived
    """,
    "loops that fail": """
        from failing import die
        for index in (out != 2).nonzero():  # waived
            raise ValueError(f"{out[index]} at {index}")
        wrong = [i for i, value in enumerate(out.tolist()) if value != 2]
        for index in wrong[:3]:  # waived
            print(index)
            sys.exit(1)
        for index in wrong:  # waived
            die(index)
        for index in (i for i in range(4) if out[i] != 2):  # waived
            raise ValueError
        while not torch.equal(out, ref):  # waived
            raise ValueError
        for value in out.tolist():
            if value != 2:  # waived
                raise ValueError
        for tolerance in (1e-5, 1e-3):
            if torch.allclose(out, ref, atol=tolerance):  # waived  # warns
                break
            print("not within", tolerance)
        else:
            raise ValueError
    """,
    "torch's asserts": """
        import pytest
        from torch import _check_value as check
        error = (out - ref).abs().max().item()
        torch._assert(error < 1e-3, "differs")  # waived
        torch._assert((out == ref).all(), "differs")  # waived
        torch._check(torch.equal(out, ref) and out.ndim == 1, lambda: "differs")  # waived
        torch._check_index(cond=error == 0)  # waived
        torch._check_with(KeyError, error == 0, None)  # waived
        torch._check_tensor_all(out == ref)  # waived
        check(torch.equal(out, ref))  # waived  # warns
        with pytest.raises(RuntimeError):
            torch._check(error == 0)
        with pytest.raises(RuntimeError):  # waived
            torch._check(error > 0)
    """,
    "flags that only the data spoils": """
        ok, problem = out.ndim == 1, None
        if out.shape != (4,):
            ok = False
        if not torch.equal(out, ref):
            ok, problem = False, "values"
        assert ok  # waived
        if problem is not None:  # waived
            with torch.no_grad():
                raise ValueError(problem)
    """,
    "exceptions that steer": """
        class Done(Exception): ...
        def step():
            if not out.any():  # warns
                raise Done
        try:
            while True:
                step()
        except Done:
            pass
        class Items:
            def __getitem__(self, index):
                if out[0] == 0:  # warns
                    raise IndexError
        assert list(Items()) == []
    """,
    "failures that a test expects": """
        import pytest, unittest
        def validate(tensor):
            if not tensor.all():
                raise ValueError("a zero")
            sys.exit(3)
        with pytest.raises(ValueError, match="a zero"):
            validate(out)
        with pytest.raises(AssertionError):
            torch.testing.assert_close(out, ref)
        with pytest.raises(AssertionError):  # waived
            torch.testing.assert_close(out, out * 2)
        with unittest.TestCase().assertRaises(AssertionError):  # waived
            assert out.sum() == 0
    """,
    "dispatch modes off": """
        from torch.utils._mode_utils import no_dispatch
        from torch.utils._python_dispatch import _disable_current_modes
        for off in (_disable_current_modes, no_dispatch):
            with off():
                fresh = torch.zeros(4, device="cuda")
                launch(fresh)
                assert fresh.is_cuda and (fresh + 1).sum().item() == 8  # waived
                is_fast = torch.equal(fresh, ref)  # warns
            launch(is_fast)
    """,
    "printing": """
        print(out, out.sum().item(), f"{out[0]:.2f}", "{}".format(out.tolist()))
        error = (out - ref).abs().max().item()
        print("error", round(error, 3))
        print("same" if torch.allclose(out, ref) else "different")
        if torch.allclose(out, ref):
            print("same")
        else:
            print("different")
        def show(value):
            print(value)
        show(out.max().item())
        for value in out.tolist():
            print(value)
    """,
    "reads that steer": """
        count = int(out.sum().item())  # warns
        launch(torch.empty(count + 1, device="cuda"))
        if out.any():  # warns
            launch(x)
        launch(out.nonzero())  # warns
        launch(plain[out > 0])  # warns
        launch(plain[out.long()], plain.sum().item())
        def size_of(tensor):
            return tensor.tolist()[0]  # warns
        print(size_of(out))
        launch(size_of(out))
        while out[0] > 0:  # warns
            launch(out)
    """,
}

FAILING = {
    "layout": "assert out[::2].is_contiguous()  # fails",
    "shape": "assert out.shape == (5,)  # fails",
    "dtype": "assert out.dtype == torch.half  # fails",
    "unseen tensors": "assert torch.equal(plain, ref)  # fails",
    "unseen tensors, by function": "torch.testing.assert_close(plain, ref)  # fails",
    "unseen tensors, by numpy": "np.testing.assert_allclose(plain.cpu().numpy(), 2)  # fails",
    "shape, by function": "torch.testing.assert_close(out, ref[:3])  # fails",
    "dtype, by function": "torch.testing.assert_close(out, ref.half())  # fails",
    "shape, by numpy": "np.testing.assert_allclose(out.cpu().numpy(), np.ones(3))  # fails",
    "shape, by equal": "assert torch.equal(out, ref[:3])  # fails",
    "shape, by method": "same = out.cpu().equal(ref.cpu().view(2, 2))\nassert same  # fails",
    "shape, by array_equal": "assert np.array_equal(out.cpu().numpy(), np.ones(3))  # fails",
    "shape, by list": "assert out.tolist() == [2.0] * 5  # fails",
    "shape, by approx": "import pytest\nassert out.tolist() == pytest.approx([2.0] * 5, abs=0.1)  # fails",
    "shape, with values in the message": """
        import unittest
        unittest.TestCase().assertTrue(out.shape == (5,), f"its sum is {out.sum().item()}")  # fails
    """,
    "shape, among collected failures": """
        errors = []
        if not torch.equal(out, ref):
            errors.append(f"off by {(out - ref).max()}")
        if out.shape != (5,):
            errors.append(f"the shape is {out.shape}")
        assert not errors  # fails
    """,
    "shape, by nested list": "got = out.view(2, 2).tolist()\nassert got == [[2, 2, 2], [2]]  # fails",
    "shape, by unittest": "import unittest\nunittest.TestCase().assertEqual(out.tolist(), [2] * 5)  # fails",
    "equal in unittest": "import unittest\nunittest.TestCase().assertTrue(torch.equal(out, ref[:3]))  # fails",
    "device, by function": "torch.testing.assert_close(out, ref.cpu())  # fails",
    "dtype of a selection": "torch.testing.assert_close(plain[out > 0], ref.half())  # fails",
    "after a waived condition": "assert torch.equal(out, ref) and out[0] == 2 and out.shape == (5,)  # fails",
    "equal after a waived condition": "assert torch.equal(out, ref) and torch.equal(out, ref[:3])  # fails",
    "one pair of several": "torch.testing.assert_close((out, plain), (ref, ref))  # fails",
    "only alike": "assert torch.zeros_like(out).sum() + out.new_ones(1) == 7  # fails",
    "overwritten": "out.fill_(3)\nassert out[0] == 2  # fails",
    "unrelated after a read": "error = out.max().item()\nassert error == 2\nassert 1 + 1 == 3  # fails",
    "reassigned": "value = out.max().item()\nvalue = 3\nassert value == 2  # fails",
    "length of a list": "values = out.tolist()\nassert len(values) == 5  # fails",
    "shape of an array": "got = out.cpu().numpy()\nassert got.shape == (5,)  # fails",
    "other key": "found = {'error': out[0].item(), 'n': 4}\nassert found['n'] == 5  # fails",
    "under a branch": "if out[0] == 0:\n    assert out.ndim == 2  # fails",
    "message reads": "assert plain.numel() == 5, out.tolist()  # fails",
    "later iteration": """
        for tensor in (out, plain):
            value = tensor[0].item()
            assert value == 2  # fails
    """,
    "later call": """
        def check(value):
            assert value == 2  # fails
        for tensor in (out, plain):
            check(tensor[0].item())
    """,
    "other result": """
        def summary(tensor):
            largest = tensor.max().item()
            return largest, tensor.numel()
        largest, count = summary(out)
        assert count == 5  # fails
    """,
    "helper that only prints": """
        def count(tensor):
            print(tensor.tolist())
            return len(tensor)
        assert count(out) == 5  # fails
    """,
    "other argument": """
        def check(error, size):
            assert error == 2
            assert size == 5  # fails
        check(out[0].item(), 4)
    """,
    "unittest": "import unittest\nout.tolist()\nunittest.TestCase().assertEqual(out.shape, (5,))  # fails",
    "branch on a shape": "out.tolist()\nif out.shape != (5,):\n    raise AssertionError  # fails",
    "branch on unseen tensors": "out.tolist()\nif (plain != ref).any():\n    raise AssertionError  # fails",
    "branch on two sizes": "if not torch.equal(out, ref[:3]):\n    raise AssertionError  # fails",
    "branch on two lists": "if out.tolist() != [2.0] * 5:\n    raise AssertionError  # fails",
    "branch after a waived condition": "if (out != ref).any() or out.ndim != 2:\n    raise AssertionError  # fails",
    "branch in a branch": "if out[0] == 0:\n    if out.ndim != 2:\n        raise AssertionError  # fails",
    "both branches": "if out[0] == 0:\n    raise ValueError\nelse:\n    raise AssertionError  # fails",
    "branch after a waived one": """
        def check(is_odd):
            if not out.any():
                raise ValueError
            elif is_odd:
                raise AssertionError  # fails
        check(len(out) != 5)
    """,
    "branch in a later iteration": """
        for tensor in (out, plain):
            if tensor.sum().item() != 0:
                raise AssertionError  # fails
    """,
    "helper that only fails": """
        def die():
            raise AssertionError  # fails
        if not torch.equal(out, ref) or out.ndim != 2:
            die()
    """,
    "helper called in any case": "def die():\n    raise AssertionError  # fails\nif out.any():\n    pass\ndie()",
    "a value that is not None": "value = out[0].item()\nif value is not None:\n    raise AssertionError  # fails",
    "a shared flag": """
        ok = True
        if out.shape != (5,):
            ok = False
        if not torch.equal(out, ref):
            ok = False
        if not ok:
            raise AssertionError  # fails
    """,
    "a flag of two conditions": "ok = torch.equal(out, ref) and out.ndim == 2\nassert ok  # fails",
    "a flag that gathers": "ok = torch.equal(out, ref)\nok &= len(out) == 5\nassert ok  # fails",
    "raise after a read": "out.tolist()\nraise AssertionError(out[0].item())  # fails",
    "no exception where one is due": """
        import unittest
        with unittest.TestCase().assertRaises(AssertionError):  # fails
            print(out.tolist())
            assert out.ndim == 1
    """,
    "or, on a shape": "def die():\n    raise AssertionError  # fails\nout.tolist()\nout.ndim == 2 or die()",
    "or, on two conditions": """
        def die():
            raise AssertionError  # fails
        torch.equal(out, ref) and out.ndim == 2 or die()
    """,
    "imported helper after or": "from failing import die\ntorch.equal(out, ref[:3]) or die()  # fails",
    "imported helper after a flag": """
        from failing import die
        ok = torch.equal(out, ref) and out.ndim == 2
        checked = ok and out[0] == 2 or die()  # fails
    """,
    "and, on unseen tensors": "from failing import die\nout.tolist()\nnot torch.equal(plain, ref) and die()  # fails",
    "or, in a comprehension": """
        from failing import die
        values = out.tolist()
        [value == 2 and out.ndim == 2 or die() for value in values]  # fails
    """,
    "conditional expression": """
        def die():
            raise AssertionError  # fails
        kept = out if torch.equal(out, ref) and out.ndim == 2 else die()
    """,
    "match on a shape": "out.tolist()\nmatch out.ndim:\n    case 1:\n        raise AssertionError  # fails",
    "match on one item of two": """
        match torch.equal(out, ref), out.ndim:
            case True, 2:
                pass
            case _:
                raise AssertionError  # fails
    """,
    "match on a shared flag": """
        ok = torch.equal(out, ref) and out.ndim == 2
        match ok:
            case False:
                raise AssertionError  # fails
    """,
    "match on a length": """
        match out.tolist():
            case [2, 2]:
                pass
            case _:
                raise AssertionError  # fails
    """,
    "match with no way to pass": """
        match out[0].item():
            case 2:
                raise ValueError
            case _:
                raise AssertionError  # fails
    """,
    "loop over the values": "for value in out.tolist():\n    raise AssertionError  # fails",
    "loop over a generator": "for value in (item.item() for item in out):\n    raise AssertionError  # fails",
    "loop over unseen data": "out.tolist()\nfor at in (plain != ref).nonzero():\n    raise AssertionError  # fails",
    "loop over collected failures": """
        errors = []
        if not torch.equal(out, ref):
            errors.append("values")
        if out.ndim != 2:
            errors.append("shape")
        for error in errors:
            raise AssertionError(error)  # fails
    """,
    "while on a shape": "while not torch.equal(out, ref) or out.ndim != 2:\n    raise AssertionError  # fails",
    "torch._assert on a shape": "torch._assert(out.ndim == 2, f'{out[0].item()}')  # fails",
    "torch._assert on two sizes": "torch._assert(torch.equal(out, ref[:3]), '')  # fails",
    "torch._assert on two conditions": "torch._assert(out[0] == 2 and out.ndim == 2, '')  # fails",
    "torch._assert on unseen tensors": "out.tolist()\ntorch._assert((plain == ref).all(), '')  # fails",
    "torch._check in a later iteration": """
        for tensor in (out, plain):
            value = tensor[0].item()
            torch._check_with(AssertionError, value == 2, None)  # fails
    """,
    "other condition": "assert out.sum().item() == 0 and out.numel() == 5  # fails",
}


FAILING_STATUSES = {
    "a shape": "out.tolist()\nstatus = int(out.ndim != 2)\nsys.exit(status)",
    "two sizes": "status = 0 if torch.equal(out, ref[:3]) else 1\nsys.exit(status)",
    "a flag of two conditions": "ok = torch.equal(out, ref) and out.ndim == 2\nraise SystemExit(int(not ok))",
    "a second term": "sys.exit((out != ref).sum().item() + (out.ndim != 2))",
    "either arm": "status = 1 if torch.equal(out, ref) else 2\nsys.exit(status)",
    "a tensor": "sys.exit((out != ref).sum())",
    "a message": "message = f'off by {(out - ref).max()}'\nsys.exit(message)",
    "no reprieve": "status = 1\nif torch.equal(out, ref) and out.ndim == 2:\n    status = 0\nsys.exit(status)",
    "an earlier iteration": """
        failures = 0
        for tensor in (out[:3], out):
            if tensor.shape != (4,):
                failures += 1
            if not tensor.all():
                failures += 1
        if failures:
            sys.exit(failures)
    """,
    "a function's other return": """
        def main():
            if not torch.equal(out, ref):
                return 1
            return 2 if out.ndim != 2 else 0
        def finish(code):
            if code:
                sys.exit(code)
        status = main()
        finish(status)
    """,
    "an item of a result": """
        def compare():
            return out.sum().item(), int(out.ndim != 2)
        total, status = compare()
        sys.exit(status)
    """,
    **{
        f"a count as {status}": f"n = int(out.ndim != 2)\nif not out.all():\n    n += 1\nsys.exit({status})"
        for status in ("n % 256", "n & 0xFF", "min(255, n)")
    },
    "a runner's": """
        class Runner:
            def run(self):
                if out.all():
                    return 0 if out.ndim == 2 else 1
                return 1
        sys.exit(Runner().run())
    """,
    "a count with a real failure": """
        failures = 0
        if out.ndim != 2:
            failures += 1
        if not out.all():
            failures += 1
        sys.exit(failures > 0)
    """,
}


@pytest.fixture(autouse=True)
def failing_module(tmp_path):
    text = "import sys\ndef die(*about):\n    raise AssertionError\ndef leave(status):\n    sys.exit(status)\n"
    (tmp_path / "failing.py").write_text(text)


def script_of(body):
    return PRELUDE + textwrap.dedent(body)


def places_marked(source, mark, name="script.py"):
    return [f"{name}:{number}" for number, line in enumerate(source.splitlines(), 1) if f"  # {mark}" in line]


@pytest.mark.parametrize("name", WAIVED)
def test_marked_lines_are_waived_or_warn(run_with_torch, name):
    source = script_of(WAIVED[name])
    outcome = run_with_torch(source).succeeded()
    assert sorted(outcome.waived) == sorted(places_marked(source, "waived"))
    warned = [warning.partition(": warning: ")[0] for warning in outcome.warnings]
    assert sorted(warned) == sorted(places_marked(source, "warns"))


@pytest.mark.parametrize("name", FAILING)
def test_check_that_needs_no_kernel_still_fails(run_with_torch, name):
    source = script_of(FAILING[name])
    error = run_with_torch(source).error
    (place,) = places_marked(source, "fails")
    assert error and "AssertionError" in error
    assert f'script.py", line {place.partition(":")[2]},' in error


@pytest.mark.parametrize("name", FAILING_STATUSES)
def test_status_that_needs_no_kernel_still_fails(run_with_torch, name):
    assert "script.py exited with" in (run_with_torch(script_of(FAILING_STATUSES[name])).error or "")


def test_a_search_is_waived_only_at_its_last_item(run_with_torch):
    body = """
        def listed(length):
            for _, block in enumerate((8, 32, 128)):
                if length <= block:  # waived
                    return block
            raise ValueError
        def doubled(length, block=8):
            while block <= 128:
                if length <= block:
                    return block
                block *= 2
            raise ValueError
        length = int(x.sum()) * 5  # the kernel only reads x, so this is what a GPU gives
        result = [listed(length), doubled(length), listed(length * 10)]
    """
    outcome = run_with_torch(source := script_of(body)).succeeded()
    assert (outcome.result, outcome.waived) == ([32, 32, 128], places_marked(source, "waived"))


def test_a_long_match_runs(run):
    cases = "".join(f"    case {size}: result = {size * 2}\n" for size in range(1200))
    assert run(f"match 1100:\n{cases}").succeeded().result == 2200


@pytest.mark.parametrize("status", ["sys.exit(DONE)", "leave(DONE)"])
def test_an_exit_that_succeeds_is_taken(run_with_torch, status):
    body = f"from failing import leave\nDONE = 0\nif not out.any():\n    {status}\nraise ValueError"
    assert not run_with_torch(script_of(body)).succeeded().waived


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ("torch.equal(out, ref.cpu())", "same device"),
        ("(out - ref.cpu()).abs().max() < 1e-3", "same device"),
        ("(out.cpu() == ref).all()", "same device"),
        ("torch.equal(out, ref) and torch.allclose(out, ref.cpu())", "same device"),
        ("torch.equal(out, ref) and torch.allclose(out, ref.half())", "Half"),
        ("torch._check(torch.equal(out, ref) and out.ndim == 2)", "Expected cond"),
        ("torch._check_tensor_all(plain == ref) or out.tolist()", "Expected cond"),
        ("torch._refs.narrow(plain, 0, 0, int(out[0]) - 1)", "length"),
    ],
)
def test_comparison_that_a_gpu_rejects_raises(run_with_torch, check, message):
    last_line = run_with_torch(script_of(f"assert {check}")).error.splitlines()[-1]
    assert last_line.startswith("RuntimeError") and message in last_line


@pytest.mark.parametrize("check", ["np.testing.assert_allclose(out, 2)", "assert np.allclose(out.numpy(), 2)"])
def test_numpy_takes_no_tensor_from_the_gpu(run_with_torch, check):
    assert "TypeError: can't convert cuda:0" in run_with_torch(script_of(check)).error


@pytest.mark.lengthy
def test_torchs_asserts_can_still_be_traced(run_with_torch):
    body = """
        def checked(x):
            torch._assert(x.ndim == 1, "no vector")
            return x + 1
        class Counted(torch.nn.Module):
            def forward(self, x):
                count = x.sum().item()
                torch._check(count > 0)
                return x.new_ones(count)
        out.tolist()
        result = ["torch._assert(" in torch.fx.symbolic_trace(checked).code, torch.jit.script(checked)(plain).tolist()]
        result += [torch.compile(checked, fullgraph=True, backend="eager")(plain).tolist()]
        result += ["_assert_scalar" in str(torch.export.export(Counted(), (plain.long(),)))]
    """
    assert run_with_torch(script_of(body)).succeeded().result == [True, [2] * 4, [2] * 4, True]


def test_asserts_in_imported_modules_are_waived(run_with_torch, tmp_path):
    library = tmp_path / "site-packages" / "library.py"
    library.parent.mkdir()
    library.write_text("def check(a, b):\n    error = (a - b).abs().max().item()\n    assert error < 1e-3\n")
    (tmp_path / "sibling.py").write_text("def check(a):\n    assert a.all()\n")
    body = """
        sys.path.append("site-packages")
        import library, sibling
        library.check(out, ref)
        sibling.check(out)
    """
    outcome = run_with_torch(script_of(body)).succeeded()
    assert (outcome.waived, outcome.warnings) == (["site-packages/library.py:3", "sibling.py:2"], [])


def test_checks_are_waived_however_their_code_is_loaded(run_with_torch, tmp_path):
    for name in ("by_path", "by_code", "by_loader"):
        (tmp_path / f"{name}.py").write_text("error = out.sum().item() - 8\nif error:\n    raise ValueError\n")
    body = """
        import importlib.machinery, runpy
        runpy.run_path("by_path.py", {"out": out})
        exec(compile(open("by_code.py").read(), "by_code.py", "exec"))
        exec(open("by_code.py").read())
        class Loader(importlib.machinery.SourceFileLoader): ...
        exec(Loader("by_loader", "by_loader.py").get_code("by_loader"))
    """
    outcome = run_with_torch(script_of(body)).succeeded()
    assert outcome.waived == ["by_path.py:2", "by_code.py:2", "<string 1>:2", "by_loader.py:2"]


def test_a_check_that_cannot_be_followed_fails_with_the_remedy(run_with_torch):
    source = script_of("ok = torch.allclose(out, ref)  # read\nsys.exit({True: 0, False: 1}[ok])")
    note = run_with_torch(source).error.splitlines()[-1]
    assert note.startswith(f"{places_marked(source, 'read')[0]}: note: the script had read data here that no kernel")
    assert "`assert`" in note


def test_printing_adds_no_note_to_an_unrelated_error(run_with_torch):
    assert run_with_torch(script_of("print(out[0].item())\n1 / 0")).error.endswith("division by zero")


def test_error_inside_torch_shows_no_frame_that_a_gpu_run_would_lack(run_with_torch):
    error = run_with_torch(script_of("torch.nn.functional.softmax(out, dim=3)")).error
    assert re.findall(r", in (\S+)", error) == ["<module>", "softmax"]


def test_an_audit_hook_may_have_checks_of_its_own(run_with_torch):
    """filelock has such a hook."""
    source = script_of(
        """
        def hook(event, arguments):
            assert event
            if event == "forbidden":
                raise RuntimeError(event)
            for start in "_abcdefghijklmnopqrstuvwxyz":
                if event:
                    return
            raise ValueError(event)
        sys.addaudithook(hook)
        assert out.sum().item() == 8  # waived
        if not torch.equal(out, ref):  # waived
            raise ValueError
        """
    )
    assert sorted(run_with_torch(source).succeeded().waived) == places_marked(source, "waived")
