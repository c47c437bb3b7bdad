"""Making a run with the hooks in it."""

import json
import marshal
import re
import sys
from dataclasses import replace
from functools import cache
from importlib.util import MAGIC_NUMBER, source_hash
from pathlib import Path

from sessions.engine.checkpoint import Files
from sessions.engine.evaluation.command import CommandEvaluator
from sessions.engine.inspection.names import CLOCKS, WORD, code_of, is_backtest
from sessions.engine.inspection.trace import Trace, read_trace
from sessions.engine.measurement import EvaluationRequest, Measurement
from sessions.engine.sandbox import RunRequest, RunResult, Sandbox

SLOWDOWN, SPARE_SECONDS = 3, 15
"""An inspected run may take this many times the time-out, and this much more."""

_STRING = re.compile(r"""(["'`])(.{1,200}?)\1""")
_IMPORT = re.compile(r"\bimport (\([^)]*|.*)")
_ASSIGNMENT = re.compile(r"^(.{1,300}?)(?<![=!<>])=(?!=)|\bdel(?:ete)? (.*)", re.MULTILINE)


def _bytecode(path: str, source: bytes) -> tuple[str, bytes]:
    """A .pyc file that goes by the source's hash (PEP 552). Another version of Python ignores it."""
    folder, _, name = path.removesuffix(".py").rpartition("/")
    header = MAGIC_NUMBER + (0b11).to_bytes(4, "little") + source_hash(source)
    code = marshal.dumps(compile(source, path, "exec", dont_inherit=True, optimize=0))
    return f"{folder}/__pycache__/{name}.{sys.implementation.cache_tag}.pyc", header + code


@cache
def _hook_files() -> Files:
    folder = Path(__file__).with_name("hooks")
    package = {f"autoresearch_hooks/{file.name}": file.read_bytes() for file in folder.glob("*.py")}
    start = package.pop("autoresearch_hooks/start.py")
    node = {name: (folder / name).read_bytes() for name in ("preload.cjs", "loader.mjs")}
    # A run keeps no bytecode, so each Python in it would compile the hooks again.
    compiled = dict(_bytecode(path, source) for path, source in package.items())
    return package | compiled | node | {"sitecustomize.py": start}


def _settings(target: Files, undo: bool, causal: bool) -> bytes:
    code = "\n".join(code_of(target).values())
    assigned = " ".join(left or deleted for left, deleted in _ASSIGNMENT.findall(code))
    quoted = " ".join(text for _, text in _STRING.findall(code))
    names = {*re.findall(r"\.(\w+)", assigned), *WORD.findall(quoted), *CLOCKS}
    imports = code if "import *" in code else " ".join(_IMPORT.findall(code))
    mentioned = {*re.findall(r"\.(\w+)", code), *WORD.findall(imports), *names}
    settings = {
        "target": list(target),
        "assigned": sorted(names),
        "mentioned": sorted(mentioned),
        "undo": undo,
        "causal": causal,
    }
    return json.dumps(settings).encode()


class _HookedSandbox(Sandbox):
    """A view of a session's sandbox for one run."""

    def __init__(self, sandbox: Sandbox, hooks: Files) -> None:
        vars(self).update(vars(sandbox))
        self._run, self._hooks = sandbox.run, hooks
        self.result = RunResult()

    def run(self, request: RunRequest) -> RunResult:
        timeout = SLOWDOWN * request.timeout + SPARE_SECONDS
        self.result = self._run(replace(request, hooks=self._hooks, watch_files=True, timeout=timeout))
        return self.result


def traced(sandbox: Sandbox, request: EvaluationRequest, *, undo: bool = False) -> tuple[Measurement, Trace]:
    """With `undo`, what the target changes in its arguments is put back before the scorer sees them again."""
    table = sandbox.spec.evaluator
    # It calls the target again, which must then be unable to spend money or to change anything outside.
    contained = not (table.online or table.live or table.writable) and sandbox.protection != "none"
    causal = (
        contained
        and request.purpose.scored
        and is_backtest(f"{sandbox.spec.metric_name} {table.command} {table.function}")
    )
    settings = _settings(request.files, undo, causal)
    hooked = _HookedSandbox(sandbox, {**_hook_files(), "settings.json": settings})
    measurement = CommandEvaluator(hooked)(request)
    return measurement, read_trace(hooked.result, measurement)
