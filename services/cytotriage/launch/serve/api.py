"""The API and dashboard of `serve`."""

import shlex
import webbrowser
from contextlib import ExitStack

from cytotriage.apps.api.server import start_api
from cytotriage.apps.methylation.server import methylation_routes
from cytotriage.cases import audit, users
from cytotriage.cases.db.database import Database
from cytotriage.cases.db.review_tables import User
from cytotriage.cases.users import Role
from cytotriage.launch.serve import Setup
from cytotriage.launch.submitting import open_destination, submitter
from cytotriage.pipeline.local_copies import LocalCopies
from cytotriage.runtime.service import Service
from cytotriage.runtime.storage.opening import open_store_of


def start(setup: Setup, stack: ExitStack) -> Service:
    database, intake, destination = open_destination(setup.data, stack)
    address = _sign_in_link(database, setup) or setup.web.url
    copies = stack.enter_context(LocalCopies(setup.data.cache, setup.running.cache_bytes))
    submit = submitter(destination, intake, setup.watching.reading)
    beside = [methylation_routes(setup.web, database, setup.running.methylation_models)]
    service = start_api(stack, setup.web, database, open_store_of(setup.data), copies, submit, beside)
    print(f"Watching {setup.watching.folder} for slides. Ctrl-C stops.")
    print(f"Results:   cytotriage results --data {shlex.quote(str(setup.data.root))}")
    print(f"Dashboard: {address}", flush=True)
    if setup.opens_browser:
        webbrowser.open(address)
    return service


def _sign_in_link(database: Database, setup: Setup) -> str | None:
    """Returns a sign-in link for whoever starts `serve`, who can read its folder anyway. None with single sign-on."""
    actor = audit.command_line_actor()
    with database.writing() as session:
        user = session.get(User, setup.first_user.strip().lower())
        user = user or users.set_user(session, actor, setup.first_user, [Role.PATHOLOGIST, Role.ADMIN])
        is_wanted = user.roles and not setup.web.has_single_sign_on
        return users.create_link(session, actor, user.name, setup.web.url) if is_wanted else None
