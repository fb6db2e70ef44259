"""Files as editors save them, names as people type them, and arguments that are simply wrong."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from support import harness
from support.builds import HEAD, build, script_in
from support.samples import small_kernel

import drydock
from drydock import DrydockError
from drydock.builder.resume.files import read_edited
from drydock.bundle import write_bundle
from drydock.compiler.jit.signature import Fixed, parse_signature
from drydock.jobs.inputs.misses import read_misses
from drydock.schema.kernel import Contents
from drydock.views.explorer.parts import source_part
from drydock.views.stages import stage_texts

KERNEL = """\
import triton
import triton.language as tl
\f
@triton.jit
def {name}(x, größe):
\t'''Déjà vu.'''
\té = größe + 1; tl.store(x, {value})
"""
FORMS = {
    "plain": ("# plain", "\n", "utf-8"),
    "marked": ("# marked", "\r\n", "utf-8-sig"),
    "declared": ("# coding: cp1252", "\r\n", "cp1252"),
    "returns": ("# old", "\r", "utf-8"),
}


def saved(path, form, text):
    head, newline, encoding = FORMS[form]
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(f"{head}\n{text}".replace("\n", newline).encode(encoding))
    return path


@pytest.mark.usefixtures("own_cache")
def test_modules_in_any_form_build_and_are_shown_as_written(tmp_path):
    folder, text = tmp_path / "my földer", KERNEL.format(name="{}", value="é")
    for form in FORMS:
        saved(folder / f"{form}_ü.py", form, text.format(form))
    calls = "".join(f"import {form}_ü; {form}_ü.{form}[(1,)](x, 3)\n" for form in FORMS)
    # Python itself does not mind a script that closes its output.
    kernels = build(saved(folder / "a scrïpt.py", "declared", f"{HEAD}sys.stdout.close()\n{calls}")).kernels
    assert {kernel.name for kernel in kernels} == set(FORMS)
    for kernel in kernels:
        (variant,) = kernel.variants
        assert (kernel.doc, kernel.arguments[1].name) == ("Déjà vu.", "größe")
        assert kernel.origin == f"{kernel.name}_ü.py:6" and b".loc\t1 8 " in variant.stages["ptx"]
        written = "\n" * 4 + text.format(kernel.name).partition("\f\n")[2]
        assert stage_texts([(kernel, variant)], "python", print) == [written]
        lines = source_part(variant.stages[f"file:/drydock/{kernel.name}__.py"])["lines"]
        assert lines[7:] == written.split("\n")[7:-1]


@pytest.mark.usefixtures("own_cache")
def test_errors_in_such_modules_are_at_their_line_and_column(tmp_path):
    wrong = saved(tmp_path / "a b" / "wrong.py", "declared", KERNEL.format(name="put", value="nöpe"))
    named = saved(tmp_path / "a b" / "named.py", "marked", KERNEL.format(name="größer", value="é"))
    script = script_in(wrong.parent, "import wrong, named; wrong.put[(1,)](x, 3); named.größer[(1,)](x, 3)")
    with pytest.raises(DrydockError) as caught:
        build(script)
    assert str(caught.value).split("\n") == [
        f"{wrong}:8:29: error: NameError: nöpe is not defined",
        "\té = größe + 1; tl.store(x, nöpe)",
        "\t                           ^",
        f"{named}:6:1: error: Triton takes only ASCII in a kernel's name. Rename größer.",
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_stage_files_and_logs_are_read_as_windows_saves_them(tmp_path, encoding):
    (tmp_path / "k.ptx").write_bytes("// é\r\nret;".encode(encoding))
    assert read_edited(tmp_path / "k.ptx", None).text == "// é\nret;\n"
    (tmp_path / "log").write_bytes(b"".join(f'{{"kernel": "é", "id": "{n}"}}\r\n'.encode(encoding) for n in "12"))
    assert [(miss.kernel, miss.identity) for miss in read_misses([tmp_path / "log"])] == [("é", "1"), ("é", "2")]


@pytest.mark.parametrize(
    ("parse", "text", "message"),
    [
        (parse_signature, "*FP32:16", "Did you mean fp32?"),
        (parse_signature, "tl.fp16", "Did you mean float16?"),
        (parse_signature, "{[]: 1}", "neither a type nor a constant"),
    ],
)
def test_a_mistyped_word_gets_a_remedy(parse, text, message):
    with pytest.raises(DrydockError) as caught:
        parse(text)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("args", "argv"),
    [("--fast", ["--fast"]), (3, ["3"]), (Path("a"), ["a"]), (["-n", 3, Path("a b")], ["-n", "3", "a b"])],
)
def test_a_scripts_arguments_from_python_are_words(tmp_path, monkeypatch, args, argv):
    def stop(options, reporter):
        raise DrydockError(list(options.args))

    monkeypatch.setattr("drydock.builder.api.build_contents", stop)
    with pytest.raises(DrydockError) as caught:
        drydock.build("script.py", tmp_path / "out.dock", args=args)
    assert caught.value.args == (argv,)


def test_logs_from_python_may_be_several_and_a_release_is_text(tmp_path):
    with pytest.raises(DrydockError, match=r"b\.log would overwrite"):
        drydock.build("script.py", tmp_path / "b.log", misses=["a.log", tmp_path / "b.log"])
    with pytest.raises(DrydockError, match="Write it as a string"):
        drydock.build("script.py", tmp_path / "out.dock", triton=3.6)


def test_an_output_in_a_read_only_folder_is_refused_before_the_build(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, *arguments, **flags: path != tmp_path)  # root may write anywhere
    with pytest.raises(DrydockError, match="is read-only"):
        drydock.build("script.py", tmp_path / "out.dock")


@pytest.mark.usefixtures("own_cache")
def test_a_kernel_in_a_folder_whose_name_is_not_utf_8(tmp_path):
    (folder := tmp_path / os.fsdecode(b"caf\xe9")).mkdir()
    with pytest.raises(DrydockError, match="only UTF-8 in the path"):
        build(script_in(folder, "@triton.jit\ndef put(x):\n    pass\nput[(1,)](x)"))


def test_a_locale_that_cannot_spell_a_source_gets_escapes(tmp_path):
    write_bundle(tmp_path / "a.dock", with_stage("größe"))
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert harness.drydock("show", tmp_path / "a.dock", "--stage", "ttir", env=env).stdout == "gr\\xf6\\xdfe\n"


def with_stage(text):
    kernel = small_kernel()
    return Contents((replace(kernel, variants=(replace(kernel.variants[1], stages={"ttir": text.encode()}),)),))


@pytest.mark.usefixtures("own_cache")
def test_a_signature_gives_dtypes_to_constexprs(tmp_path):
    kernel = "@triton.jit\ndef put(x, A: tl.constexpr, B: tl.constexpr):\n    tl.store(x, tl.load(x).to(A).to(B[1]))\n"
    called = build(script_in(tmp_path, f"{kernel}put[(1,)](x, tl.bfloat16, (2, tl.int8))"))
    signed = build(tmp_path / "script.py", kernel="put", signatures=["*i32:16, tl.bfloat16, (2, triton.language.int8)"])
    assert signed.kernels[0].variants[0].guards == called.kernels[0].variants[0].guards


def test_a_list_in_a_signature_is_one_item():
    assert parse_signature("[1, 2], (3, 4),") == (Fixed([1, 2]), Fixed((3, 4)))


@pytest.mark.usefixtures("own_cache")
def test_a_mistyped_kernel_to_build_gets_a_suggestion(tmp_path):
    script = script_in(tmp_path, "@triton.jit\ndef put(x):\n    pass\nput[(1,)](x)")
    with pytest.raises(DrydockError, match=r"no kernel named pot on sm_90. Did you mean put\?"):
        build(script, kernel="pot")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("build .", 2, ". is a folder. Name a script."),
        ("explore LONG.py -o page.html", 2, "cannot read LONG.py: File name too long."),
        ("build s.py -o LONG.dock", 2, "cannot write LONG.dock: File name too long."),
        ("build s.py -o new --depfile ./new", 2, "the output new would overwrite"),
        ("build s.py -o log --misses log", 2, "the output log would overwrite"),
        ("build s.py --depfile other.dock", 2, "the depfile other.dock would overwrite a bundle."),
        ("build s.py -o new/", 2, "cannot write new/: it is a folder's name."),
        ("build s.py --depfile new/.", 2, "cannot write new/.: it is a folder's name."),
        ("explore s.py -o new/", 2, "cannot write new/: it is a folder's name."),
        ("import . -o new/", 2, "cannot write new/: it is a folder's name."),
        ("resume b.dock k k.ptx -o new/", 2, "cannot write new/: it is a folder's name."),
        ("tune b.dock s.py -o new/", 2, "cannot write new/: it is a folder's name."),
        ("build s.py -o s.html", 2, "the output s.html would overwrite a file that is no bundle."),
        ("build s.py --depfile s.html", 2, "the depfile s.html would overwrite a file of another kind."),
        ("explore s.py", 2, "s.html is not a page that Drydock wrote, so it is kept."),
        ("explore b.dock --watch -o s.html", 2, "s.html is not a page that Drydock wrote, so it is kept."),
        ("build s.py -o dangling", 2, "cannot write dangling: there is no folder"),
        ("build wide.py --target sm_90", 1, "Python cannot decode wide.py: "),
        ("run BUNDLE b.dock", 2, "b.dock is a bundle. Name a Python script."),
        ("run BUNDLE LONG.py", 1, "cannot use LONG.py: File name too long."),
    ],
)
def test_a_wrong_path_is_one_line(command, sampler, tmp_path, words, status, message):
    (tmp_path / "s.py").touch()
    (tmp_path / "s.html").write_text("<!doctype html>\n<title>Drydock</title>")
    (tmp_path / "wide.py").write_text("pass", encoding="utf-16")
    (tmp_path / "b.dock").symlink_to(sampler)
    (tmp_path / "dangling").symlink_to("absent/file")
    arguments = [sampler if word == "BUNDLE" else word for word in words.replace("LONG", "n" * 300).split()]
    run = partial(harness.drydock, cwd=tmp_path) if arguments[0] == "run" else command  # which patches its process
    (line,) = run(*arguments, status=status).stderr.splitlines()
    assert line.replace("n" * 300, "LONG").startswith(f"error: {message}")


def _to_full_disk():
    os.dup2(os.open("/dev/full", os.O_WRONLY), 1)


def _to_closed_pipe():
    os.dup2(os.pipe()[1], 1)  # both ends close at exec, and the copy stays


@pytest.mark.parametrize(
    ("redirect", "status", "errors"),
    [
        (_to_full_disk, 1, "error: cannot finish: No space left on device.\n"),
        (_to_closed_pipe, 1, ""),
        (lambda: os.close(1), 0, ""),
    ],
)
def test_output_that_cannot_be_written(redirect, status, errors):
    done = subprocess.run(
        [sys.executable, "-m", "drydock", "cmake-dir"],
        env=os.environ | {"PYTHONUNBUFFERED": ""},
        preexec_fn=redirect,
        stderr=subprocess.PIPE,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stderr) == (status, errors)
