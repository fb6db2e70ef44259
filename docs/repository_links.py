"""A MkDocs hook that makes the manual's relative links work in the site as they do in the repository.

The README, the changelog and CONTRIBUTING.md become pages, as does each file or folder of the repository that a page
links to. A link to nothing is left as it is, so that `--strict` reports it.
"""

import posixpath
import re
import subprocess
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from pygments.lexers import find_lexer_class_for_filename

TOP_PAGES = {"README.md": "index.md", "CONTRIBUTING.md": "contributing.md", "CHANGELOG.md": "changelog.md"}
# Code comes first, so that `kernel[grid](x)` is not taken for a link.
CODE_OR_LINK = re.compile(r"(?ms)^(`{3,}).*?^\1|`[^`]+`|\]\((?P<path>[^)#:\s]+)(?P<anchor>#[^)\s]*)?\)")


def _uri(path: str) -> str:
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    # MkDocs leaves out names that start with a dot, and folders named templates.
    return TOP_PAGES.get(path) or f"source/{path.replace('/', '--').lstrip('.')}.md"


def _listing(root: Path, folder: str) -> str:
    """The folder's README, and a link to each file that git does not ignore."""
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(command, cwd=root / folder, capture_output=True, text=True, check=True).stdout.splitlines()
    start = (root / folder / "README.md").read_text() if "README.md" in names else f"# `{folder}`\n"
    return "\n".join((start, *(f"- [`{name}`]({name})" for name in sorted(names) if name != "README.md")))


def _source(root: Path, path: str) -> str:
    lexer = find_lexer_class_for_filename(path)
    text = (root / path).read_text(errors="replace")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"# `{path}`\n\n{fence}{lexer.aliases[0] if lexer else 'text'}\n{text.rstrip()}\n{fence}\n"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    root = Path(config.config_file_path).parent
    paths = [*TOP_PAGES, *(f"docs/{file.src_uri}" for file in files.documentation_pages())]

    def relinked(text: str, folder: str, uri: str) -> str:
        def replace(found: re.Match[str]) -> str:
            if not found["path"]:
                return found[0]
            target = posixpath.normpath(posixpath.join(folder, found["path"]))
            if target.startswith(("..", "/")) or not (root / target).exists():
                return found[0]
            if not target.startswith("docs/") and target not in paths:
                paths.append(target)
            return f"]({posixpath.relpath(_uri(target), posixpath.dirname(uri) or '.')}{found['anchor'] or ''})"

        return CODE_OR_LINK.sub(replace, text)

    for path in paths:  # which grows as links are found
        uri = _uri(path)
        if (root / path).is_dir():
            text = relinked(_listing(root, path), path, uri)
        elif path.endswith(".md"):
            text = relinked((root / path).read_text(), posixpath.dirname(path), uri)
        else:
            text = _source(root, path)
        if file := files.get_file_from_path(uri):
            file.content_string = text
        elif path in TOP_PAGES:
            files.append(File.generated(config, uri, content=text))
        else:
            text = f"---\ntitle: {path}\nsearch:\n  boost: 0.2\n---\n{text}"  # the manual's own pages rank first
            files.append(File.generated(config, uri, content=text, inclusion=InclusionLevel.NOT_IN_NAV))
    return files
