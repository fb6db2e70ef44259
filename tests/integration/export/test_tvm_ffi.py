import importlib.util
import os
import re
import sys
from pathlib import Path

import pytest
import recording
from integration.export import zoo_launches
from support.harness import ROOT, drydock, run, write

from drydock.schema.dtypes import DTYPE_TABLE

pytestmark = pytest.mark.lengthy

HERE = Path(__file__).parent
ABI = ROOT / "src/drydock/export/tvm_ffi/templates/tvm_abi.h"


def test_calls_constants_and_errors(zoo, drivers, log, tmp_path):
    strict = os.environ | {"CC": "cc -Wall -Wextra -Wpedantic -Werror"}
    drydock("export", zoo, "--to", "tvm-ffi", "-o", tmp_path, "--name", "zoo", env=strict)
    library = tmp_path / "zoo.so"
    assert not re.search("cuda|tvm", run(["readelf", "-d", library]).stdout)
    symbols = run(["nm", "-D", "--defined-only", "--format=just-symbols", library]).stdout.split()
    assert symbols and all(symbol.startswith("__tvm_ffi_") for symbol in symbols)
    run([sys.executable, HERE / "programs/zoo_tvm.py", library], env=drivers.environment("sm_90,sm_80,sm_90", log=log))
    launches = recording.read_launches(log)
    zoo_launches.check(launches[:-5])
    assert launches[-5].grid == (7, 1, 1)
    assert [(launch.device, launch.stream) for launch in launches[-5:]] == [(0, 0x6000)] * 3 + [(2, 0x7000)] * 2


@pytest.mark.parametrize(
    ("setting", "words"),
    [({"CC": "", "PATH": ""}, "needs a C compiler, and cc cannot be run"), ({"CC": "false"}, "false could not build")],
)
def test_a_missing_or_broken_compiler(zoo, tmp_path, setting, words):
    done = drydock("export", zoo, "--to", "tvm-ffi", "-o", tmp_path / "out", env=os.environ | setting, status=1)
    assert words in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "out").exists()


def test_layouts_are_those_of_the_installed_headers(tmp_path):
    include = Path(importlib.util.find_spec("tvm_ffi").origin).parent / "include"
    spellings = {"DL_TENSOR_PTR": "DLTensorPtr", "BFLOAT": "Bfloat", "CPU": "CPU"}
    facts = ["TVM_OBJECT_HEADER == sizeof(TVMFFIObject)"]
    for family, name in re.findall(r"\b(TVM|DL)_(\w+) = \d+", ABI.read_text().replace("TVM_OBJECT_HEADER", "")):
        words = re.sub("Cuda|Rocm", lambda found: found[0].upper(), name.title()).replace("_", "")
        theirs = spellings.get(name, words)
        facts.append(f"(int){family}_{name} == (int)k{'DL' if family == 'DL' else 'TVMFFI'}{theirs}")
    for dtype in (dtype for dtype in DTYPE_TABLE if dtype.framework_name):
        code = re.sub(r"^([a-z]+)\d+$", r"\1", dtype.framework_name)
        facts.append(f"{dtype.dlpack_code} == (int)kDL{code.capitalize().replace('Uint', 'UInt')}")
    assert len(facts) > 25
    for ours, theirs, fields in [
        ("dl_dtype", "DLDataType", "code bits lanes"),
        ("dl_tensor", "DLTensor", "data device_type:device.device_type device_id:device.device_id ndim dtype"),
        ("dl_tensor", "DLTensor", "shape strides byte_offset"),
        ("tvm_any", "TVMFFIAny", "type_index small_str_len v_int64 v_float64 v_ptr v_dtype v_bytes"),
        ("tvm_span", "TVMFFIByteArray", "data size"),
        ("tvm_span", "TVMFFIShapeCell", "data size"),
        ("tvm_span", "TVMFFISeqCell", "data size"),
    ]:
        facts += [f"sizeof({ours}) == sizeof({theirs})"] * (theirs != "TVMFFISeqCell")
        for field in fields.split():
            one, other = field.split(":")[0], field.split(":")[-1]
            facts.append(f"offsetof({ours}, {one}) == offsetof({theirs}, {other})")
            facts.append(f"sizeof((({ours} *)0)->{one}) == sizeof((({theirs} *)0)->{other})")
    # With the real types in place of ours, a declaration that differs from the real one is an error.
    declarations = re.findall(r"^(?:__attribute__\S+ )?(.* \*?TVMFFI\w+\(.*;)$", ABI.read_text(), re.MULTILINE)
    assert len(declarations) == 12
    lines = [
        "#include <tvm/ffi/c_api.h>",
        "#include <tvm/ffi/extra/c_env_api.h>",
        f'#include "{ABI}"',
        *(f'_Static_assert({fact}, "");' for fact in facts),
        "#define tvm_any TVMFFIAny",
        "#define tvm_safe_call __typeof__(*(TVMFFISafeCallType)0)",
        "#define tvm_span TVMFFIByteArray",
        "#define dl_tensor DLTensor",
        *declarations,
    ]
    run(["cc", "-fsyntax-only", f"-I{include}", write(tmp_path / "layouts.c", "\n".join(lines))])
