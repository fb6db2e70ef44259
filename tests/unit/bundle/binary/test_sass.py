import re
from pathlib import Path

import pytest
import triton
from support import harness

from drydock import DrydockError
from drydock.bundle import read_bundle
from drydock.bundle.binary.sass import disassemble
from drydock.views.source_lines import source_lines

NVDISASM = Path(triton.__file__).parent / "backends/nvidia/bin/nvdisasm"


def instructions(text):
    """By address, with each label replaced by its own address."""
    text = re.sub(r" \(\*.*?\*\)", "", text)
    labels = dict(re.findall(r"^(\S+):$(?=(?:\n(?! +/\*).*)*\n +/\*(\w+)\*/)", text, re.MULTILINE))
    pairs = zip(text.splitlines(), source_lines("sass", text), strict=True)
    return [
        (re.sub(r"`\((.*?)\)", lambda found: labels[found[1]], line).replace(";", " ").split(), origin[:1])
        for line, origin in pairs
        if re.match(r" +/\*\w+\*/", line)
    ]


@pytest.fixture
def cubins(bundle, features):
    kernels = read_bundle(features).kernels + read_bundle(bundle).kernels
    return [kernel.variants[0].binary.read() for kernel in kernels]


def test_one_run_for_each_architecture_gives_what_a_run_for_each_cubin_does(cubins, tmp_path, monkeypatch):
    counting = harness.write(tmp_path / "tool", f'#!/bin/sh\necho run >> {tmp_path}/runs\nexec {NVDISASM} "$@"\n')
    counting.chmod(0o755)
    monkeypatch.setenv("TRITON_NVDISASM_PATH", str(counting))
    # Reversed, the kernel with calls and loops lies last, furthest from its own addresses.
    listings = disassemble(cubins[::-1])[::-1]
    assert (tmp_path / "runs").read_text().split() == ["run", "run"]
    for cubin, listing in list(zip(cubins, listings, strict=True))[::3]:
        (tmp_path / "cubin").write_bytes(cubin)
        alone = harness.run([NVDISASM, "--print-code", "--print-line-info", tmp_path / "cubin"]).stdout
        ours, theirs = instructions(listing), instructions(alone)
        assert [code for code, _ in ours] == [code for code, _ in theirs]
        # nvdisasm gives an instruction that has no line that of the one before it.
        known = [(one[1], other[1]) for one, other in zip(ours, theirs, strict=True) if one[1]]
        assert len(known) > len(ours) / 4 and all(one == other for one, other in known)
    assert "CALL.REL" in listings[0]


def test_what_is_no_cubin_is_refused(bundle):
    hsaco = read_bundle(bundle).kernels[0].variants[-1].binary.read()
    for data in (b"", b"\x7fELF" + bytes(80), hsaco):
        with pytest.raises(DrydockError, match="cubin"):
            disassemble([data])
