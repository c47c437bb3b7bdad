"""`init` and `check`."""

from pathlib import Path
from typing import Annotated

import typer

from autoresearch_site.cli.terminal import FAILED, AsJson, enter, say, say_json
from sessions.engine.errors import Refused
from sessions.engine.paths import expanded

commands = typer.Typer()

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Ask nothing, as when there is no terminal.")]
_MARKS = {"ok": "ok", "warning": "warn", "skipped": "--", "no": "NO"}


@commands.command()
def init(
    directory: Annotated[Path | None, typer.Argument(help="The project's folder. Default: here.")] = None,
    command: Annotated[str | None, typer.Option(help="The shell command that prints the score.")] = None,
    function: Annotated[str | None, typer.Option(help="Or module:function, which returns it.")] = None,
    target: Annotated[
        list[str] | None, typer.Option(help="A file or glob that may change. Repeatable.")
    ] = None,
    metric: Annotated[str | None, typer.Option(help="The score's name in the output.")] = None,
    direction: Annotated[str | None, typer.Option(help="minimize or maximize.")] = None,
    isolation: Annotated[
        str | None, typer.Option(help="replay (default), simulation, staging, preview.")
    ] = None,
    restore: Annotated[str | None, typer.Option(help="staging, preview: the command that deploys.")] = None,
    setup: Annotated[str | None, typer.Option(help="Runs first and is not timed, as a build.")] = None,
    checks: Annotated[str | None, typer.Option(help="A command that every kept change must pass.")] = None,
    holdout: Annotated[str | None, typer.Option(help="A command that scores unseen cases.")] = None,
    strategy: Annotated[str | None, typer.Option(help="Default: the best that can run here.")] = None,
    model: Annotated[str | None, typer.Option(help="PROVIDER:NAME, for the llm strategy.")] = None,
    base_url: Annotated[str | None, typer.Option(help="The model's OpenAI-compatible server.")] = None,
    agent: Annotated[str | None, typer.Option(help="claude, codex or gemini.")] = None,
    param: Annotated[
        list[str] | None, typer.Option(help="KEY, KEY=1..9 or KEY=a,b to sweep. Repeatable.")
    ] = None,
    readable: Annotated[
        list[str] | None, typer.Option(help="A path outside the project. Repeatable.")
    ] = None,
    writable: Annotated[list[str] | None, typer.Option(help="The same, for writing.")] = None,
    env: Annotated[list[str] | None, typer.Option(help="A variable to pass on. Repeatable.")] = None,
    network: Annotated[bool, typer.Option("--network", help="Let runs use the network.")] = False,
    timeout: Annotated[str | None, typer.Option(help="The limit on one run. Default: 15m.")] = None,
    host: Annotated[list[str] | None, typer.Option(help="Make the runs there, over SSH. Repeatable.")] = None,
    backend: Annotated[str | None, typer.Option(help="Or on a cluster: slurm or ray.")] = None,
    gpus: Annotated[int | None, typer.Option(help="How many each run gets.")] = None,
    prepare: Annotated[str | None, typer.Option(help="Runs once on each host, as `uv sync`.")] = None,
    name: Annotated[str | None, typer.Option(help="Default: the folder's.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", help="KEY=VALUE for any other key of the spec. Repeatable.")
    ] = None,
    run: Annotated[bool, typer.Option(help="Try the command once, in the sandbox.")] = True,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing spec.")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Look at a project, try its command, and write a commented autoresearch.toml."""
    from autoresearch_site.cli.init.interview import Interview
    from sessions.engine.onboarding.discovery import Draft
    from sessions.engine.onboarding.discovery.draft import read_setting
    from sessions.engine.spec import SPEC_FILE

    project = expanded(directory or Path()).resolve()
    file = project / SPEC_FILE
    if (file.exists() or file.is_symlink()) and not force:
        raise Refused(f"{file} exists. `autoresearch check` tests it, and `init --force` replaces it.")
    given = {
        "name": name,
        "target": target,
        "metric": metric,
        "direction": direction,
        "experiment_timeout": timeout,
        "evaluator.command": command,
        "evaluator.function": function,
        "evaluator.isolation": isolation,
        "evaluator.restore": restore,
        "evaluator.setup": setup,
        "evaluator.checks": checks,
        "evaluator.holdout": holdout,
        "evaluator.network": network or None,
        "evaluator.env": env,
        "evaluator.readable": readable,
        "evaluator.writable": writable,
        "modifier.strategy": strategy,
        "modifier.model": model,
        "modifier.base_url": base_url,
        "modifier.agent": agent,
        "compute.backend": backend or (host and "ssh"),
        "compute.hosts": host,
        "compute.gpus": gpus,
        "compute.prepare": prepare,
    }
    others = dict(map(read_setting, settings or []))
    if flagged := others.keys() & {*given, *(key.partition(".")[0] for key in given)}:
        raise Refused(f"--set does not take {min(flagged)}: `autoresearch init --help` lists its flags.")
    draft = Draft().filled(given).changed(others)
    findings = Interview(project, draft, param or [], yes=yes).conduct(run=run)
    findings.commented.save(project)
    if as_json:
        say_json(findings.as_json(file))
    else:
        say(findings.summary(file))


@commands.command()
def check(
    spec: Annotated[
        Path | None, typer.Argument(help="autoresearch.toml, or its folder. Default: here.")
    ] = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Test a spec with a few runs, without starting a session. Exits 1 if it finds a problem."""
    import shlex
    import shutil
    import textwrap

    from autoresearch_site.cli.prompts import at_terminal, tell
    from sessions.engine.spec import load_spec

    loaded, project = load_spec(expanded(spec or Path()).absolute())
    actor = enter()
    from autoresearch_site.cli.init.findings import how_to_start
    from autoresearch_site.launch import checking

    fit = checking.check(actor, loaded, project, at_terminal(actor, project, yes=yes))
    tell("")
    if as_json:
        say_json(fit.as_json())
    else:
        width = min(shutil.get_terminal_size((200, 0)).columns, 200)
        for answer in fit.answers:
            head = f"{_MARKS[answer.grade]:<5} {answer.question:<28}"
            say(
                textwrap.fill(
                    answer.text,
                    max(width, 70),
                    initial_indent=head,
                    subsequent_indent=" " * len(head),
                    break_long_words=False,
                    break_on_hyphens=False,
                )
            )
            if answer.log:
                say(textwrap.indent("\n".join(answer.log.splitlines()[-12:]), "      | "))
        launch = how_to_start(loaded, f" {shlex.quote(str(spec))}" if spec else "")
        say(f"\nIt fits. Start it with {launch}." if fit.fits else "\nIt does not fit yet.")
    raise typer.Exit(0 if fit.fits else FAILED)
