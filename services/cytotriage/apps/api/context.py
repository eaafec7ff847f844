"""The parts that the API's handlers may use."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from cytotriage.apps.web import context
from cytotriage.lis.profile import Profile
from cytotriage.pipeline.open_slides import OpenSlides
from cytotriage.runtime.sign_out_policy import SignOutPolicy

Submit: TypeAlias = Callable[[Path, str, str], str]
"""Takes a spooled file, its own name and an accession. Stores and records it, and gives the scan's id."""


@dataclass(frozen=True)
class ApiContext(context.AppContext):
    slides: OpenSlides
    submit: Submit
    spool: Path
    policy: SignOutPolicy
    profile: Profile


Call: TypeAlias = context.RequestContext[ApiContext]
