"""Characters of prompt and reply per experiment, beside OpenEvolve, against one recording server.

Both tools run from their command lines, on the same target and evaluator, and get the same replies: each
changes one number, and every fifth is a gain. Where the line to change is not in the prompt, the reply asks
to read it, and that call counts too. OpenEvolve is installed in a throwaway environment.
"""

import ast
import json
import os
import random
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from benchmarks.support.table import Row, main
from tests.model_server import ModelServer, Request, edit

PEER = "openevolve==0.4.1"
LINES_PER_STEP = 10
LARGE = 10_100
"""So many lines make 230 KB."""
STEP = '''\
def step_{n}(values, limit):
    """Weigh the values that are under the limit."""
    weight_{n} = 1000
    total = 0
    for value in values:
        if value < limit:
            total += weight_{n} * value
    return total


'''
EVALUATOR = """\
import runpy


def evaluate(path):
    steps = [step for name, step in runpy.run_path(path).items() if name.startswith("step_")]
    return {"combined_score": sum(step([1], 2) for step in steps) / len(steps) / 2000}
"""
SPEC = """\
name = "prompt"
target = "program.py"
metric = "combined_score"
direction = "maximize"
instructions = "Improve the program so that its score rises."
max_iterations = {experiments}
evaluator = {{ function = "evaluator:evaluate", isolation = "replay" }}
# The simplification pass makes experiments with no prompt, which would flatter the mean.
modifier = {{ model = "openai:recorded", base_url = "{url}", simplify_every = 0 }}
"""
LIBRARIES = {
    "markdown_it": (
        "import markdown_it\npage = open('page.md').read()",
        "markdown_it.MarkdownIt('commonmark').enable('table').render(page)",
    ),
    "yaml": (
        "import yaml\npage = yaml.safe_dump([{'id': n, 'tags': ['a', n / 7]} for n in range(100)])",
        "yaml.safe_dump(yaml.safe_load(page))",
    ),
}
"""Two that AutoResearch itself installs, each with the set-up and the call that is timed."""
BENCH = """\
import time
{}
start = time.process_time()
for _ in range(15):
    {}
print("call_ms:", (time.process_time() - start) / 15 * 1000)
"""
LIBRARY_SPEC = """\
name = "library"
target = "LIBRARY/**/*.py"
metric = "call_ms"
direction = "minimize"
max_iterations = {experiments}
evaluator = {{ command = "python3 bench.py", isolation = "replay" }}
modifier = {{ model = "openai:recorded", base_url = "{url}", simplify_every = 0 }}
"""

Tool = Callable[[Path, str, int], list[str]]


def ours(project: Path, url: str, experiments: int, spec: str = SPEC) -> list[str]:
    (project / "autoresearch.toml").write_text(spec.format(url=url, experiments=experiments))
    return [sys.executable, "-P", "-m", "autoresearch_site", "run", ".", "--json"]


def install_openevolve(folder: Path) -> Path:
    """Returns the folder of its programs."""
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    subprocess.run([*uv, "pip", "install", "--python", folder / "bin/python", PEER], check=True)
    return folder / "bin"


def install_peer(folder: Path) -> Tool:
    programs = install_openevolve(folder)

    def peer(project: Path, url: str, experiments: int) -> list[str]:
        llm = {"api_base": url, "api_key": "none", "models": [{"name": "recorded"}]}
        # Its defaults, but for a limit of 10,000 characters that would refuse every 600-line program.
        (project / "config.yaml").write_text(json.dumps({"llm": llm, "max_code_length": 10**6}))
        options = ["--config", "config.yaml", "--iterations", str(experiments)]
        return [str(programs / "openevolve-run"), "program.py", "evaluator.py", *options]

    return peer


def run(tool: Tool, project: Path, answer: Callable[[Request], str], experiments: int) -> list[Request]:
    with ModelServer(answer) as server:
        variables = {name: value for name, value in os.environ.items() if "AUTORESEARCH" not in name}
        variables["AUTORESEARCH_HOME"] = f"{project.parent}/home"
        command = tool(project, server.url, experiments)
        ran = subprocess.run(command, cwd=project, env=variables, capture_output=True, text=True, check=False)
    if ran.returncode or len(sizes(server.requests)) != experiments:
        raise RuntimeError(f"{command[0]} made {len(server.requests)} calls:\n{ran.stderr[-3000:]}")
    return sorted(server.requests + server.questions, key=lambda request: request.at)


def record(tool: Tool, target: str, experiments: int) -> list[Request]:
    turn = 1

    def answer(request: Request) -> str:
        nonlocal turn
        step = turn * 7 % target.count("def ")
        if not (shown := re.findall(rf"(?m)^    weight_{step} = (\d+)", request.text)):
            return f"READ: program.py:step_{step}"
        old = int(shown[-1])  # The program to edit is the last that either tool shows.
        new = old + turn if turn % 5 == 0 else old - turn
        why = f"Move the weight of step {step} from {old} to {new}"
        why += ", as small values may matter differently there"
        turn += 1
        return edit(f"    weight_{step} = {old}", f"    weight_{step} = {new}", hypothesis=why)

    with TemporaryDirectory() as folder:
        project = Path(folder, "project")
        project.mkdir()
        (project / "program.py").write_text(target)
        (project / "evaluator.py").write_text(EVALUATOR)
        requests = run(tool, project, answer, experiments)
    # A tool that applied no edit would keep showing the first program, and so look easy to cache.
    if not any(int(weight) > 1000 for weight in re.findall(r"weight_\d+ = (\d+)", requests[-1].text)):
        raise RuntimeError("The last prompt shows no gain.")
    return requests


def sizes(requests: list[Request]) -> list[int]:
    """Of each experiment: all its calls, up to the one whose reply is an edit, and any second opinion."""
    totals = [0]
    for request in requests:
        about_the_last_edit = request.reply.text.startswith("VERDICT")
        totals[-2 if about_the_last_edit else -1] += len(request.text) + len(request.reply.text)
        totals += [0] * ("SEARCH" in request.reply.text)
    return totals[:-1]


def repeated_prefix(requests: list[Request]) -> float:
    """The share of all prompt text that a cache of every earlier prompt could serve."""
    texts = [request.text for request in requests]
    served = sum(
        max(len(os.path.commonprefix([text, earlier])) for earlier in texts[:n])  # noqa: RUF071
        for n, text in enumerate(texts)
        if n
    )
    return served / sum(map(len, texts))


def compare(peer: Tool, lines: int, experiments: int) -> list[Row]:
    target = "".join(STEP.format(n=n) for n in range(lines // LINES_PER_STEP))
    runs = record(peer, target, experiments), record(ours, target, experiments)
    quarter = experiments // 4
    what = f"{lines:,} lines ({len(target):,} characters), {experiments} experiments"

    def row(name: str, figure: Callable[[list[Request]], float], form: str, most: float = 0) -> Row:
        theirs, mine = map(figure, runs)
        bound, met = (f"{most:{form}} or less", mine <= most) if most else ("", None)
        return Row(f"{what}: {name}", f"{theirs:{form}}", f"{mine:{form}}", bound, met)

    def multiple(run: list[Request]) -> float:
        return mean(sizes(run)) / len(target)

    return [
        row("characters per experiment", lambda run: mean(sizes(run)), ",.0f"),
        row(
            "mean, times the target", multiple, ".2f", {600: multiple(runs[0]) / 2, LARGE: 0.25}.get(lines, 0)
        ),
        row("largest, times the target", lambda run: max(sizes(run)) / len(target), ".2f"),
        row("calls per experiment", lambda run: len(run) / experiments, ".2f"),
        row(
            "last quarter over the one before",
            lambda run: mean(sizes(run)[-quarter:]) / mean(sizes(run)[-2 * quarter : -quarter]),
            ".2f",
        ),
        row("prompt that is a repeated prefix", repeated_prefix, ".0%"),
    ]


def on_a_library(library: str, experiments: int) -> list[Row]:
    """A timing, so the prompt has a profile and hot code too. OpenEvolve takes no target of many files.

    The model is the dearest kind: it reads a function at random before every edit.
    """
    with TemporaryDirectory() as folder:
        project = Path(folder, "project")
        source = Path(find_spec(library).origin).parent
        shutil.copytree(source, project / library, ignore=shutil.ignore_patterns("__pycache__", "*.so"))
        shutil.copytree(source.with_name("mdurl"), project / "mdurl")
        shutil.copy(Path(__file__).parents[1] / "docs/spec.md", project / "page.md")
        (project / "bench.py").write_text(BENCH.format(*LIBRARIES[library]))
        texts = {
            str(file.relative_to(project)): file.read_text() for file in project.glob(f"{library}/**/*.py")
        }
        functions = [
            (path, node.name, line)
            for path, text in sorted(texts.items())
            for node in ast.walk(ast.parse(text))
            if isinstance(node, ast.FunctionDef)
            and text.count(line := text.split("\n")[node.lineno - 1]) == 1
        ]
        chosen = random.Random(0).sample(functions, experiments)
        calls = iter(range(2 * experiments))

        def answer(request: Request) -> str:
            turn, has_read = divmod(next(calls), 2)
            path, name, line = chosen[turn]
            if not has_read:
                return f"READ: {path}:{name}"
            return edit(line, f"{line}  # {turn}", file=path, hypothesis=f"Touch {name}, as it may be slow")

        def tool(project: Path, url: str, experiments: int) -> list[str]:
            return ours(project, url, experiments, LIBRARY_SPEC.replace("LIBRARY", library))

        each = sizes(run(tool, project, answer, experiments))
    size = sum(map(len, texts.values()))
    what = f"{library}, {len(texts)} files ({size:,} characters), {experiments} experiments of two calls"
    return [
        Row(f"{what}: characters per experiment", "", f"{mean(each):,.0f}"),
        Row(
            f"{what}: mean, times the target",
            "",
            f"{mean(each) / size:.2f}",
            "0.25 or less",
            mean(each) <= size / 4,
        ),
    ]


def measure(quick: bool) -> list[Row]:
    with TemporaryDirectory() as folder:
        peer = install_peer(Path(folder, "openevolve"))
        cases = [(600, 100), (LARGE, 20)] if quick else [(100, 100), (600, 100), (LARGE, 100)]
        rows = [row for case in cases for row in compare(peer, *case)]
    return rows + [row for library in LIBRARIES for row in on_a_library(library, 8 if quick else 40)]


if __name__ == "__main__":
    main(measure)
