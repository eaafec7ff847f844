"""The API's handlers, grouped by the services of proto/. `api/routes.py` lists them by method."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from cytotriage.apps.web.context import AppContext, RequestContext
from cytotriage.lis.profile import Profile
from cytotriage.pipeline.open_slides import OpenSlides
from cytotriage.runtime.sign_out_policy import SignOutPolicy

Submit: TypeAlias = Callable[[Path, str, str], str]
"""Stores and records an uploaded slide, given its temporary path, file name and accession. Returns the scan's id."""


@dataclass(frozen=True)
class ApiContext(AppContext):
    slides: OpenSlides
    submit: Submit
    spool: Path
    policy: SignOutPolicy
    profile: Profile


Context: TypeAlias = RequestContext[ApiContext]
