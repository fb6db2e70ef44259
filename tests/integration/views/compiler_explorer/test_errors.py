import sys

import pytest
from support import harness

pytestmark = pytest.mark.lengthy

KERNEL = "@triton.jit\ndef bad(out):\n    {}\nbad[(1,)](x)"


@pytest.mark.parametrize(
    ("text", "line", "column", "message"),
    [
        ("def broken(:", 11, 12, "invalid syntax"),
        ("import no_such_module", 11, 1, "ModuleNotFoundError: No module named 'no_such_module'"),
        ("fill[(1,)](x, BLOKC=8)", 11, 1, "TypeError: fill has no argument or option named BLOKC. Did you mean BLOCK?"),
        ("fill[(1,)](x, 8, num_warps=3)", 11, 1, "power of 2"),
        ("raise SystemExit(3)", 11, 1, "SystemExit: 3"),
        (KERNEL.format("tl.store(out, missing)"), 13, 19, "missing is not defined"),
        (
            KERNEL.format("tl.store(out, tl.inline_asm_elementwise('oops', '=r', [], tl.int32, False, 1))"),
            12,
            1,
            "ptxas",
        ),
    ],
)
def test_an_error_is_linked(explore, text, line, column, message):
    shown = explore(text, status=1)
    assert shown.messages[0][:3] == ("example.py", line, column)
    assert shown.messages[0][3].startswith("error: ")
    assert message in shown.stderr


def test_a_failure_leaves_the_other_kernels(explore, tmp_path):
    harness.write(tmp_path / "sizes.py", "def block(n):\n    return [128][n]\n")
    text = "import sizes\nfill[(1,)](x, 100)\nfor n in range(2):\n    fill[(1,)](x, sizes.block(n))"
    shown = explore(text, "--backend", "hip", cwd=tmp_path.parent, status=1)
    assert [(file, line, rest.partition(":")[0]) for file, line, _, rest in shown.messages] == [
        ("example.py", 9, "error"),
        ("sizes.py", 2, "error"),
        ("example.py", 14, "note"),
    ]
    assert "tensor<128xi32>" in shown.text("fill*.ttir")


def test_a_script_without_a_launch_is_told_so(explore):
    shown = explore("")
    assert shown.messages == [
        ("example.py", 1, 1, "warning: no kernel was launched. Add a call such as kernel[grid](...).")
    ]


@pytest.mark.parametrize(("release", "flags"), [("2.3.1", ("--backend", "hip")), ("3.2.0", ("--arch", "100"))])
@pytest.mark.releases
def test_a_release_too_old_for_the_target(explore, release, flags):
    assert (
        f"Triton {release} cannot compile for" in explore("fill[(1,)](x, 8)", *flags, release=release, status=1).stderr
    )


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (("--arch", "gfx942"), 2, "--arch gfx942 needs --backend hip"),
        (("--arch", "hopper"), 2, "Did you mean sm_90"),
        (("--output_file", "example.py"), 2, "would overwrite the script"),
        (("--output_file", "missing/output.s"), 1, "cannot write"),
    ],
)
def test_a_wrong_call(explore, flags, status, message):
    assert message in explore("", *flags, status=status).stderr


def test_a_missing_script(tmp_path):
    command = [sys.executable, "-m", "drydock.compiler_explorer", "absent.py", "--output_file", "output.s"]
    assert "there is no script absent.py" in harness.run(command, cwd=tmp_path, status=2).stderr
