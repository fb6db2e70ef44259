"""Several bundles that are installed at once."""

import pytest
from support import harness

OTHER = """
import triton, triton.language as tl
from recording.arrays import ExchangeArray as Array
from unit.serve.library import scale

@triton.jit
def put(x, N: tl.constexpr):
    tl.store(x, N)

if __name__ == "__main__":
    import drydock
    with drydock.install("no such bundle", strict=True):  # a build installs nothing
        put[(1,)](Array(1), 1)
    scale[(8,)](Array(1024), 1, 128)
    scale[(8,)](Array(1024), 1024, 64)
"""


@pytest.mark.lengthy
def test_each_bundle_serves_its_calls_with_its_own_strictness_until_it_is_undone(host, first_configs, tmp_path):
    script = harness.write(tmp_path / "other.py", OTHER)
    harness.drydock("build", script, "-o", tmp_path / "other.dock", "--exact-only", "--target", "sm_90")
    done = host.python(
        f"""
        import os, triton
        sys.path.append({str(tmp_path)!r})
        from other import put
        x, stock = Array(1024), triton.JITFunction.run
        def is_refused(kernel, *arguments):
            with pytest.raises(drydock.DrydockError, match="Strict serving"):
                kernel[(1,)](x, *arguments)

        lenient = drydock.install({str(tmp_path / "other.dock")!r})
        put[(1,)](x, 1)
        strict, again = drydock.install(BUNDLE, strict=True), drydock.install(BUNDLE)
        with pytest.raises(drydock.DrydockError):
            drydock.install("missing.dock")
        for _ in range(2):
            put[(1,)](x, 1)
            count[blocks](Total(1, "int32"), 256)
            for arguments in ((1024, 128), (1024, 64), (1, 128)):
                scale[(1,)](x, *arguments)
        is_refused(scale, 1024, 32)
        assert not os.path.exists(os.environ["TRITON_CACHE_DIR"])
        put[(1,)](x, 2)
        lenient.undo()
        is_refused(put, 1)
        is_refused(scale, 1024, 64)
        for _ in range(2):
            again.undo()
        scale[(1,)](x, 1024, 128)
        strict.undo()
        assert triton.JITFunction.run is stock
        scale[(1,)](x, 1, 128)
        """,
        first_configs,
        compiler=True,
    )
    assert done.stderr.count("falling back to the JIT. put") == 1
    symbols = [launch.symbol for launch in host.launches]
    assert symbols == ["put", *["put", "count", "scale", "scale", "scale"] * 2, "put", "scale", "scale"]
    assert host.launches[5] == host.launches[-1]  # one bundle's exact variant, and not the other's fallback
    assert "scale" in host.misses.read_text()
