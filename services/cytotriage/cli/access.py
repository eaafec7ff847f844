"""The `access` and `audit` commands, for administrators with direct access to the database."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from cytotriage.cli import options
from cytotriage.cli.console import CommandGroup, ProgressLine
from cytotriage.runtime.settings import TOKEN_DAYS, DataFolder

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from cytotriage.cases.db.review_tables import User

_ROLES = click.Choice(["agent", "reviewer", "pathologist", "admin", "blinded"], case_sensitive=False)


@click.group(cls=CommandGroup)
def access() -> None:
    """Manage users, sign-in links and API tokens."""


@access.command("set")
@click.argument("name")
@click.option("--role", "roles", multiple=True, type=_ROLES, help="May be repeated.")
@click.option("--no-role", is_flag=True, help="Remove all roles, which locks the user out.")
@click.option("--full-name", help="As reports print it.")
@click.option("--title", help='Such as "Consultant pathologist".')
@options.database_options
def set_user(
    name: str, roles: tuple[str, ...], no_role: bool, full_name: str | None, title: str | None, **location: Any
) -> None:
    """Add a user, or replace one's roles, full name or title. With single sign-on, NAME is the e-mail address."""
    from cytotriage.cases import users

    keeps_roles = not (roles or no_role) and (full_name, title) != (None, None)
    if bool(roles) == no_role and not keeps_roles:
        raise click.UsageError("Give either --role or --no-role.")
    with _changing(location) as (session, actor):
        known = users.find_user(session, name) if keeps_roles else None
        wanted, version = (known.roles.split(), known.version) if known else ([*roles], None)
        user = users.set_user(session, actor, name, wanted, version, full_name=full_name, title=title)
    click.echo(_user_line(user))


@access.command()
@click.argument("name")
@click.option("--url", envvar="CYTOTRIAGE_PUBLIC_URL", help="The dashboard's address.  [default: that of `serve`]")
@options.database_options
def link(name: str, url: str | None, **location: Any) -> None:
    """Print a link that signs a browser in as NAME, who can then set a password.

    It works for a day, until two minutes after it is first used.
    """
    from cytotriage.cases import users

    with _changing(location) as (session, actor):
        stored = DataFolder(location["data"] or options.DEFAULT_DATA).address
        if not url and not (options.means_data_folder(**location) and stored.is_file()):
            raise click.UsageError("Give the dashboard's address with --url.")
        address = users.create_link(session, actor, name, url or stored.read_text())
    click.echo(address)


@access.command()
@click.argument("name")
@click.option("--label", default="", help="What the token is for.")
@click.option("--days", default=TOKEN_DAYS, help="How many days the token lasts.")
@options.database_options
def token(name: str, label: str, days: int, **location: Any) -> None:
    """Print a new API token with the roles of NAME. It cannot be shown again."""
    from cytotriage.cases import users

    with _changing(location) as (session, actor):
        _, secret = users.create_token(session, actor, name, label, days)
    click.echo(secret)


@access.command()
@click.argument("token_id", type=click.IntRange(1, 2**32))
@options.database_options
def revoke(token_id: int, **location: Any) -> None:
    """Revoke the token that `access list` shows with this number."""
    from cytotriage.cases import users

    with _changing(location) as (session, actor):
        users.revoke_token(session, actor, token_id)
    click.echo("Revoked.")


@access.command("list")
@options.database_options
def list_users(**location: Any) -> None:
    """List the users and their tokens."""
    from cytotriage.cases import users

    with options.open_database(**location) as database, database.reading() as session:
        listed = users.users_with_tokens(session)
    for user, tokens in listed:
        click.echo(_user_line(user))
        for each in tokens:
            click.echo(f"    token {each.id}, until {datetime.fromtimestamp(each.expires_at):%Y-%m-%d}: {each.label!r}")


@click.command()
@click.argument("out", type=click.File("wb"), default="-")
@options.database_options
def audit(out: Any, **location: Any) -> None:
    """Export the audit trail as CSV. It goes to OUT or standard output, newest first."""
    from cytotriage.cases import audit as trail

    with options.open_database(**location) as database:
        if note := trail.record_if_writable(database, "export_audit"):
            click.echo(note, err=True)
        line = ProgressLine()
        for page in trail.export(database, partial(line.show, "exporting")):
            line.clear()
            out.write(page.encode())
        line.clear()


def _user_line(user: "User") -> str:
    printed = ", ".join(filter(None, (user.full_name, user.title)))
    return f"{user.name}: {user.roles or 'locked out'}{printed and f' ({printed})'}"


@contextmanager
def _changing(location: dict[str, Any]) -> Iterator[tuple["Session", str]]:
    from cytotriage.cases.audit import command_line_actor

    with options.open_database(**location) as database, database.writing() as session:
        yield session, command_line_actor()
