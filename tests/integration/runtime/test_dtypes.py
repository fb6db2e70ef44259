"""The tables of dtypes in C and Rust agree with the Python package's list."""

import re

from support.harness import ROOT, RUNTIME

from drydock.schema.dtypes import DTYPE_TABLE

NUMBERS = {dtype.name.upper(): dtype.number for dtype in DTYPE_TABLE}


def numbers(pattern, text):
    return {name: int(number) for name, number in re.findall(pattern, text)}


def test_the_header_has_the_same_numbers():
    enum = (RUNTIME / "include/drydock.h").read_text().partition("drydock_dtype;")[2].partition("};")[0]
    assert numbers(r"DRYDOCK_(\w+) = (\d+)", enum) == NUMBERS


def test_the_c_table_has_the_same_names_sizes_and_dlpack_codes():
    rows = re.findall(r'X\((\w+), "(\w+)", (\d+), (-?\d+)\)', (RUNTIME / "src/base/dtypes.h").read_text())
    assert [(NUMBERS[constant], name, int(size), int(code)) for constant, name, size, code in rows] == [
        (dtype.number, dtype.name, dtype.size, -1 if dtype.dlpack_code is None else dtype.dlpack_code)
        for dtype in DTYPE_TABLE
    ]


def test_the_rust_table_has_the_same_numbers_and_types():
    constants = numbers(r"const DRYDOCK_(\w+): u32 = (\d+);", (ROOT / "rust/src/sys.rs").read_text())
    rows = re.findall(r"(\w+\)?) = DRYDOCK_(\w+);", (ROOT / "rust/src/argument/element.rs").read_text())

    def rust_type(dtype):
        """A float that Rust lacks is a struct around its bits, such as `F16(u16)`."""
        if dtype.kind == "bool":
            return "bool"
        return f"u{8 * dtype.size})" if dtype.kind == "float" and dtype.size < 4 else f"{dtype.kind[0]}{8 * dtype.size}"

    assert sorted((constants[name], name, of) for of, name in rows) == [
        (dtype.number, dtype.name.upper(), rust_type(dtype)) for dtype in DTYPE_TABLE
    ]
