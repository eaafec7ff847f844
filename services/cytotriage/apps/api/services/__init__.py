"""The API's handlers, grouped by the services of proto/. `api/routes.py` lists them by method."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from cytotriage.apps.web.context import AppContext, RequestContext
from cytotriage.cases.users import Role
from cytotriage.lis.profile import Profile
from cytotriage.pipeline.open_slides import OpenSlides
from cytotriage.reports.case.profile import ReportProfile
from cytotriage.runtime.sign_out_policy import SignOutPolicy
from cytotriage.runtime.storage.store import Store

Submit: TypeAlias = Callable[[Path, str, str], str]
"""Stores and records an uploaded slide, given its temporary path, file name and accession. Returns the scan's id."""


@dataclass(frozen=True)
class ApiContext(AppContext):
    store: Store
    slides: OpenSlides
    submit: Submit
    spool: Path
    policy: SignOutPolicy
    profile: Profile
    report_profile: ReportProfile


Context: TypeAlias = RequestContext[ApiContext]


def is_agent(ctx: Context) -> bool:
    """Returns whether the caller is another system, and not one of the laboratory's staff."""
    return ctx.person.roles <= {Role.AGENT, Role.BLINDED}
