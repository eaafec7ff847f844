"""Every page's commands, variables and links, and that each block is run wherever it can be."""

import ast
import re
import shlex
import tomllib
from pathlib import Path
from urllib.parse import unquote, urlsplit

import click
import pytest

from cytotriage.cli import main
from tests.conftest import REPOSITORY
from tests.manual.pages import PAGES, block, blocks, spans, tokens

NOT_CODE = {"csv", "hcl", "hl7", "ini", "json", "text", "toml"}
# What no test runs, by what it would need. The tests below still check these blocks' commands.
ONLY_CHECKED = {
    "many minutes": [
        ("README.md", "make test"),
        ("cluster.md", "make stack"),
        ("model.md", "make model"),
        ("training.md", "model mine"),  # tests/training/test_loop.py does the same steps, cut short
    ],
    "Google Cloud": [
        ("backup.md", "kubectl create job"),
        ("cluster.md", "cytotriage migrate"),
        ("deploy.md", "gcloud auth login"),
        ("deploy.md", "tofu -chdir=infra init"),
        ("deploy.md", "configure-docker"),
        ("deploy.md", "make deploy"),
        ("deploy.md", "kubectl exec"),
        ("deploy.md", "keys create"),
        ("methylation-service.md", "cytotriage run methylation"),
        ("runbooks.md", "kubectl get pods"),
        ("runbooks.md", "dead-letters"),
    ],
    "Docker": [("deploy.md", "--profile server"), ("deploy.md", "--profile emulators"), ("deploy.md", "cp -r k8s")],
    "an identity provider": [("single-sign-on.md", "CYTOTRIAGE_OIDC_ISSUER")],
    "a scanner's PC": [("uploader.md", "systemctl enable"), ("uploader.md", "WinSW")],
}
_COMMAND = re.compile(r"(?:^|\$\(|-- |exec \w+ )cytotriage ([a-z-][^|>)]*)")

each_page = pytest.mark.parametrize("page", PAGES)


def test_each_block_is_run_by_a_test_or_cannot_be():
    sources = [text for path in REPOSITORY.glob("tests/**/test_*.py") if "to_run(" in (text := path.read_text())]
    calls = [node for text in sources for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)]
    run = {block(*map(ast.literal_eval, call.args)) for call in calls if ast.unparse(call.func) == "to_run"}
    excused = {block(*place) for places in ONLY_CHECKED.values() for place in places}
    code = {each for page in PAGES for each in blocks(page) if each.language not in NOT_CODE}
    assert not code - run - excused, "Run each through to_run(), or add it to ONLY_CHECKED."
    assert not run & excused


def typed(page):
    return [line for each in blocks(page) if each.language in ("sh", "console") for line in each.statements]


def mentioned(page):
    return [each.content for each in spans(PAGES[page], "code_inline")]


def parse(text):
    """By the real command, which does not run."""
    command, context, arguments = main, click.Context(main), shlex.split(re.sub(r"\[(--.*?)\]", r"\1", text))
    while isinstance(command, click.Group) and arguments and not arguments[0].startswith("-"):
        _, command, arguments = command.resolve_command(context, arguments)
    if "--help" not in arguments and not isinstance(command, click.Group):
        command.make_context(command.name, arguments, context)


@each_page
def test_its_commands_are_understood(page, monkeypatch):
    monkeypatch.setattr(click.Path, "convert", lambda self, value, *_: Path(value))
    for line in typed(page):
        for text in _COMMAND.findall(re.sub("'.*?'", "quoted", line)):
            parse(text)
    for line in mentioned(page):
        for text in _COMMAND.findall(line):
            try:
                parse(text)
            except (click.BadParameter, click.BadOptionUsage):
                continue  # a sentence may leave a value out, or have a placeholder for it


def test_a_wrong_command_would_be_noticed():
    for text in "result", "model teach", "results --colour", "run painter", "assign abcdef":
        with pytest.raises(click.UsageError):
            parse(text)


def commands_under(command):
    return [command, *(each for child in getattr(command, "commands", {}).values() for each in commands_under(child))]


@each_page
def test_its_variables_extras_and_make_targets_exist(page):
    lines = "\n".join([*typed(page), *mentioned(page)])
    variables = {option.envvar for command in commands_under(main) for option in command.params}
    assert set(re.findall(r"CYTOTRIAGE_[A-Z0-9_]+", lines)) <= variables | {"CYTOTRIAGE_SHARED", "CYTOTRIAGE_TOKEN"}
    extras = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {name for names in re.findall(r"pip install .*\[(.*)\]", lines) for name in names.split(",")} <= {*extras}
    targets = {*re.findall(r"^([a-z-]+):", (REPOSITORY / "Makefile").read_text(), re.MULTILINE)}
    targets |= {f"bench-{path.stem.replace('_', '-')}" for path in REPOSITORY.glob("benchmarks/*.py")}
    assert {*" ".join(re.findall(r"^make ([a-z][a-z -]*)", lines, re.MULTILINE)).split()} <= targets


def anchors(path):
    """As GitHub makes them."""
    after = [tokens(path)[at + 1] for at, token in enumerate(tokens(path)) if token.type == "heading_open"]
    titles = ["".join(child.content for child in inline.children) for inline in after]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("path", [*PAGES.values(), REPOSITORY / "CHANGELOG.md"], ids=lambda path: path.name)
def test_its_links_lead_somewhere(path):
    links = [each.attrs["href"] for each in spans(path, "link_open")] + [e.attrs["src"] for e in spans(path, "image")]
    for link in (link for link in map(urlsplit, links) if not link.scheme):
        target = (path.parent / unquote(link.path)).resolve() if link.path else path
        assert target.exists() and (not link.fragment or link.fragment in anchors(target)), link.geturl()


def test_the_readme_leads_to_every_page():
    linked = {Path(urlsplit(each.attrs["href"]).path).name for each in spans(PAGES["README.md"], "link_open")}
    assert PAGES.keys() - linked == {"README.md"}


def test_the_help_lists_each_command_with_a_whole_sentence():
    for group in (command for command in commands_under(main) if isinstance(command, click.Group)):
        listing = group.get_help(click.Context(group, terminal_width=80)).partition("Show this message and exit.")[2]
        assert sorted(re.findall(r"^  ([a-z-]+) ", listing, re.MULTILINE)) == sorted(group.commands)
        assert "..." not in listing
