"""Having Python and Node load our code as they start inside a run, and bringing back what it reports."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from sessions.engine.checkout.tree import create
from sessions.engine.checkpoint import Files
from sessions.engine.sandbox.backends.base import PreparedRun

MAX_REPORT_BYTES = 8 << 20
_SHELL_PARTS = re.compile(
    r"""(?P<document><<-?[ \t]*['"]?(?P<end>\w+)(?s:.*?)^\t*(?P=end)$)|(?P<comment>(?<!\S)#.*)"""
    r"""|(?P<node>(?<![\w$])(?<!\w\()NODE_OPTIONS=(?=\S))|"(?:\\.|[^"\\])*"|"""
    r"(?<![\w$])(?<!\w\()PYTHONPATH=(?=\S)",
    re.MULTILINE,
)


@dataclass
class Hooks:
    variables: dict[str, str] = field(default_factory=dict)
    report: bytes = b""


def keep_hooks(text: str) -> str:
    """Shell text that sets these variables itself would leave the hooks out."""

    def edited(part: re.Match[str]) -> str:
        if part["document"] or part["comment"]:
            return part[0]
        if part["node"]:  # Not inside double quotes, which these would close.
            return part[0] + '"${AUTORESEARCH_PRELOAD}"'
        return re.sub(r"(?<![\w$(])PYTHONPATH=", r"\g<0>${AUTORESEARCH_HOOKS}:", part[0])

    return _SHELL_PARTS.sub(edited, text)


@contextmanager
def hooked(prepared: PreparedRun, files: Files, variables: Mapping[str, str]) -> Iterator[Hooks]:
    """The report is there once the block has ended."""
    hooks = Hooks()
    if not files:
        yield hooks
        return
    folder, inside = prepared.inputs.outside / "hooks", prepared.inputs.inside / "hooks"
    for name, content in {**files, "report": b""}.items():
        create(folder / name, content, 0o644)
    preload = f'--require "{inside}/preload.cjs" '
    hooks.variables = {
        "AUTORESEARCH_PRELOAD": preload,
        "AUTORESEARCH_HOOKS": str(inside),
        "AUTORESEARCH_ROOT": str(prepared.project.inside),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(inside), variables.get("PYTHONPATH")])),
        "NODE_OPTIONS": (preload + variables.get("NODE_OPTIONS", "")).strip(),
    }
    # Held open, since the run could put a link in its place.
    with (folder / "report").open("rb") as report:
        yield hooks
        hooks.report = report.read(MAX_REPORT_BYTES)
