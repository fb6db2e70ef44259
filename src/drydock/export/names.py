"""How Python's names are spelt in generated code. Callers' code depends on these rules, so they never change.

1. A character other than an ASCII letter, digit or `_` becomes `u` and its code point in at least four hex digits.
   Python keeps those that it allows.
2. A name that starts with a digit, or in a way that the language reserves, gets a leading `x`.
3. A keyword or other reserved word gets a trailing `_`.
4. Of names that would be the same, one that needed no change keeps it; the rest get `_2`, `_3` and so on.
5. Kernels are spelt first. A declared function whose name they took gets a trailing `_function`.

Go's case is applied before these, and kernels that share a name first get `_` and 8 digits of their ids. In C the rules
apply to the whole name, prefix included. Derived names count too, so beside `k` a kernel `k_select` is `k_select_2`.
What loads a model's weights is spelt last. Besides each language's words, an export reserves these of its own:

C        `bundle`; the parameters `grid`, `stream`, `settings` and `constants`; the fields `variant` and `workspace`.
Rust     `bundle` and `drydock`; the parameters `on`, `grid` and `workspace`; the field `variant`; a model's methods.
Go       `Preload`, and the names in go/text.py.
Python   The package's own members, such as `load`, and the built-in types and prefixes in python/members.py.
TVM-FFI  Beside a model, `reset`, `synchronize` and `new_instance`.

In an export's default name, punctuation becomes `_`.
"""

import keyword
import re
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from drydock.schema.errors import UsageError


@dataclass(frozen=True)
class Language:
    words: re.Pattern[str]  # matches the whole of a reserved word
    prefixes: re.Pattern[str]  # matches the start of a reserved name
    keeps: Callable[[str], bool] = str.isascii  # whether an identifier may have such a name's letters as they are


def _any_of(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns.split()) or "(?!)")


# Keywords of C23 and C++23, then what the compiler and the standard headers define as types or object-like macros.
C = Language(
    _any_of(r"""
        alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class
        co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype
        default delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline
        int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register
        reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct switch
        template this thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using
        virtual void volatile wchar_t while xor xor_eq
        linux unix i386 errno stdin stdout stderr complex imaginary noreturn I NULL EOF BUFSIZ NAN INFINITY NDEBUG
        size_t ptrdiff_t max_align_t nullptr_t u?int(_least|_fast)?(\d+|ptr|max)_t
        (U?INT(_LEAST|_FAST)?(\d*|PTR|MAX)|U?L?LONG|U?SHRT|[SUW]?CHAR|SIZE|PTRDIFF|SIG_ATOMIC|WINT)_(MIN|MAX|WIDTH)
        (FLT|L?DBL)_(MIN|MAX|EPSILON) RAND_MAX CHAR_BIT M_(E|PI|PI_2|PI_4|LN2|LN10|LOG2E|LOG10E|SQRT2|SQRT1_2)
    """),
    _any_of("__ _[A-Z] drydock(_|$) DRYDOCK(_|$)"),
)

# Keywords of every edition, then the prelude's variants, which a binding may not shadow.
RUST = Language(
    _any_of("""
        _ abstract as async await become box break const continue crate do dyn else enum extern false final fn for gen
        if impl in let loop macro match mod move mut override priv pub ref return self Self static struct super trait
        true try type typeof unsafe unsized use virtual where while yield
        Some None Ok Err
    """),
    _any_of(""),
)

# TVM-FFI looks functions up by name, and gives these prefixes to a library's other symbols.
TVM_FFI = Language(_any_of(""), _any_of("_metadata_ _doc_ _library_"))

# An export's folder goes on the include path, where its header would hide one of these.
C_HEADERS = _any_of("""
    assert complex ctype errno fenv float inttypes iso646 limits locale math setjmp signal stdalign stdarg stdatomic
    stdbit stdbool stdckdint stddef stdint stdio stdlib stdnoreturn string tgmath threads time uchar wchar wctype
    alloca dirent dlfcn elf endian error fcntl features libintl link malloc memory poll pthread sched search semaphore
    strings syscall unistd cuda cuda_runtime (drydock|DRYDOCK)(_.*)?
""")

# An exported package would never be imported by these names. Python's own list lacks its tests, and other releases'.
_UNLISTED_MODULES = """
    test sitecustomize usercustomize xxlimited xxlimited_35 xxsubtype
    aifc annotationlib asynchat asyncore audioop binhex cgi cgitb chunk compression crypt distutils imghdr imp lib2to3
    mailcap msilib nis nntplib ossaudiodev pipes profiling smtpd sndhdr spwd sunau telnetlib tomllib uu xdrlib
"""
_PYTHON_MODULES = {*sys.stdlib_module_names, *_UNLISTED_MODULES.split()}
# It would replace these, which it works with. To pip, case and the number of `_` make no difference.
_PYTHON_PACKAGES = re.compile(
    r"(cupy|jax|jaxlib|numpy|pip|setuptools|torch|triton|(triton_+)?drydock)_*", re.IGNORECASE
)


def _code_point(found: re.Match[str]) -> str:
    return f"u{ord(found[0]):04x}"


def _escaped(name: str, language: Language, reserved: Collection[str]) -> str:
    word = name if name.isidentifier() and language.keeps(name) else re.sub(r"[^A-Za-z0-9_]", _code_point, name)
    if not word or word[0].isdigit() or language.prefixes.match(word):
        word = f"x{word}"
    return f"{word}_" if word in reserved or language.words.fullmatch(word) else word


def spell(
    names: Sequence[str], language: Language, *, reserved: Collection[str] = (), suffixes: Sequence[str] = ()
) -> list[str]:
    """A distinct identifier for each of the names of one scope, which may repeat.

    `reserved` are the wrapper's own words in that scope. Each identifier also claims itself followed by each of
    `suffixes`, for the names that the wrapper derives from it.
    """
    words = [_escaped(name, language, reserved) for name in names]
    taken = set(reserved)
    for index in sorted(range(len(names)), key=lambda index: (words[index] != names[index], names[index])):
        word, count = words[index], 1
        while taken & (claims := {word, *(word + suffix for suffix in suffixes)}):
            count += 1
            word = f"{words[index].removesuffix('_')}_{count}"
        taken |= claims
        words[index] = word
    return words


def spell_functions(
    names: Sequence[str], language: Language, taken: Collection[str], *, suffixes: Sequence[str] = ()
) -> list[str]:
    """Declared functions give way to the kernels, and to all else that is `taken`, by a trailing `_function`."""

    def clashes(name: str) -> bool:
        return any(_escaped(name, language, ()) + suffix in taken for suffix in ("", *suffixes))

    wanted = [f"{name}_function" if clashes(name) else name for name in names]
    return spell(wanted, language, reserved=taken, suffixes=suffixes)


def export_name(given: str | None, bundle_stem: str, unavailable: re.Pattern[str] | None = None) -> str:
    """Return the export's name as an ASCII identifier. It may be a keyword, so `spell` it where that matters."""
    if given is None:
        word = re.sub(r"[^A-Za-z0-9_]", lambda found: "_" if found[0].isascii() else _code_point(found), bundle_stem)
        return word if word[:1].isalpha() and not (unavailable and unavailable.fullmatch(word)) else f"x{word}"
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", given):
        raise UsageError(f"--name {given!r} is no identifier. Use an ASCII letter, then letters, digits and _.")
    if unavailable and unavailable.fullmatch(given):
        raise UsageError(f"the name {given} would clash with a header of C, CUDA or Drydock. Choose another.")
    return given


def package_name(given: str | None, bundle_stem: str) -> str:
    name = export_name(given, bundle_stem)
    is_taken = name in _PYTHON_MODULES or _PYTHON_PACKAGES.fullmatch(name)
    if given and is_taken:
        raise UsageError(
            f"the name {given} would clash with a module of Python or a well-known package. Choose another."
        )
    return f"{name}_" if keyword.iskeyword(name) else f"x{name}" if is_taken else name
