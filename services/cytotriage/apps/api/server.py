"""Runs the API as a service."""

from collections.abc import Sequence
from contextlib import ExitStack

from prometheus_client import REGISTRY

from cytotriage.apps.api.announcing import Announcer
from cytotriage.apps.api.routes import HTTP_ROUTES, METHODS
from cytotriage.apps.api.services import ApiContext, Submit
from cytotriage.apps.web.application import ServiceRoutes
from cytotriage.apps.web.server import start_server
from cytotriage.cases.db.database import Database
from cytotriage.cases.restores import require_live
from cytotriage.lis.profile import load_profile
from cytotriage.pipeline.local_copies import LocalCopies
from cytotriage.pipeline.open_slides import OpenSlides
from cytotriage.reports.case.profile import load_report_profile
from cytotriage.runtime.service import PeriodicTask, Service
from cytotriage.runtime.settings import WebSettings
from cytotriage.runtime.sign_out_policy import laboratory_zone
from cytotriage.runtime.storage.store import Store


def start_api(
    stack: ExitStack,
    web: WebSettings,
    database: Database,
    store: Store,
    copies: LocalCopies,
    submit: Submit,
    other_services: Sequence[ServiceRoutes] = (),
) -> Service:
    """Starts the API, with the delivery of results and the intake of orders. `other_services` share its port."""
    hl7, zone = web.announcing.hl7, laboratory_zone(web.policy.time_zone)
    if web.announcing.channels or hl7.orders:
        with database.reading() as session:
            require_live(session, "it cannot start with the options for HL7, a webhook or a results topic")
    slides, profile = stack.enter_context(OpenSlides(store, copies)), load_profile(hl7.hl7_profile)
    report_profile = load_report_profile(web.policy.report_profile)
    app = ApiContext(database, web.url, store, slides, submit, copies.folder, web.policy, profile, report_profile)
    announcer = Announcer(app.database, web.announcing, zone)
    if hl7.orders:
        from cytotriage.apps.api.ordering import start_ordering

        start_ordering(stack, database, hl7, profile, zone)
    has_ended = start_server(stack, web, [ServiceRoutes(app, METHODS, HTTP_ROUTES), *other_services])
    REGISTRY.register(collector := announcer.collector())
    stack.callback(REGISTRY.unregister, collector)
    return Service([announcer.periodic_task(), PeriodicTask(app.database.require_current, 5)], [has_ended])
