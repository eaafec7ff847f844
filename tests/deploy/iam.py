"""The emulator with what infra/ makes, and a port for each identity that allows only what infra/ grants to it."""

import re
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from google import pubsub_v1
from google.api_core.exceptions import PermissionDenied

from tests.deploy.site import Site
from tests.emulator import anonymous_storage_client
from tests.emulator.broker import Broker
from tests.emulator.faults import FaultPlan
from tests.emulator.notifications import Notifier
from tests.emulator.pubsub_api import serve_pubsub
from tests.emulator.routes import ALL_PERMISSIONS, find_route, split_upload
from tests.emulator.stats import Recorder
from tests.emulator.storage_api import StorageApi
from tests.emulator.web import LOOPBACK, Reply, Request, WebServer

# Google's predefined roles, cut down to the permissions that the emulator's calls need.
ROLES = {
    "roles/storage.objectViewer": {"storage.objects.get", "storage.objects.list"},
    "roles/storage.objectCreator": {"storage.objects.create"},
    "roles/storage.objectUser": {f"storage.objects.{verb}" for verb in ("create", "delete", "get", "list")},
    "roles/storage.legacyBucketReader": {"storage.buckets.get", "storage.objects.list"},
    "roles/pubsub.publisher": {"pubsub.topics.publish"},
    "roles/pubsub.subscriber": {"pubsub.subscriptions.consume"},
    "roles/pubsub.viewer": {"pubsub.subscriptions.get"},
}


@dataclass(frozen=True)
class Grant:
    member: str
    role: str
    prefix: str
    """Of the names of the resources that it covers, each of which ends in a slash."""


def grants_of(site: Site) -> set[Grant]:
    grants = set()
    for kind in "storage_bucket", "pubsub_topic", "pubsub_subscription":
        noun = kind.partition("_")[2]
        for each in site.resources(f"google_{kind}_iam_member"):
            prefix = f"{noun}s/{each[noun]}/"
            for condition in each["condition"]:
                pattern = rf"resource\.name\.startsWith\('projects/_/({prefix}[^']*)'\)"
                prefix = re.fullmatch(pattern, condition["expression"])[1]
            grants.add(Grant(each["member"], each["role"], prefix))
    return grants


class Google(ExitStack):
    def __init__(self, site: Site, folder: Path):
        super().__init__()
        self.site, self.grants = site, grants_of(site)
        self.needed: set[Grant] = set()
        """Each was the only one that allowed some call."""
        self.denied: list[tuple[str, str, str]] = []
        self.recorder = Recorder()
        faults, self.broker = FaultPlan(self.recorder.fault_fired), Broker(self.recorder)
        self._storage = StorageApi(folder, Notifier(self.broker, faults), faults, self.recorder)
        self.owner_url = self._serve(self._storage.answer)
        self._client = self.enter_context(anonymous_storage_client(self.owner_url))
        for bucket in site.resources("google_storage_bucket"):
            self._client.create_bucket(bucket["name"])

    def connect_events(self) -> None:
        for each in self.site.resources("google_pubsub_subscription"):
            self.broker.create_topic(pubsub_v1.Topic.pb()(name=each["topic"]))
            [retry], [expiry] = each["retry_policy"], each["expiration_policy"]
            settings = pubsub_v1.Subscription(
                name=f"{each['topic'].partition('/topics/')[0]}/subscriptions/{each['name']}",
                topic=each["topic"],
                ack_deadline_seconds=each["ack_deadline_seconds"],
                retry_policy=retry,
                expiration_policy=expiry if expiry["ttl"] else {},
            )
            self.broker.create_subscription(pubsub_v1.Subscription.pb(settings))
        for each in self.site.resources("google_storage_notification"):
            _, project, _, topic = each["topic"].split("/")
            self._client.bucket(each["bucket"]).notification(
                topic, project, None, each["event_types"], each["object_name_prefix"], each["payload_format"]
            ).create()

    def environment_of(self, member: str | None) -> dict[str, str]:
        server, port = serve_pubsub(_BrokerOf(self.broker, partial(self._require, member)), LOOPBACK, 0)
        self.callback(server.stop, 0)
        url = self._serve(partial(self._answer, member))
        return {"STORAGE_EMULATOR_HOST": url, "PUBSUB_EMULATOR_HOST": f"{LOOPBACK}:{port}"}

    def _serve(self, answer) -> str:
        server = WebServer(0, ALL_PERMISSIONS, answer)
        self.callback(server.server_close)
        return f"http://{LOOPBACK}:{server.server_port}"

    def _covering(self, member: str | None, resource: str) -> list[Grant]:
        return [each for each in self.grants if each.member == member and resource.startswith(each.prefix)]

    def _allows(self, member: str | None, permission: str, resource: str) -> bool:
        allowing = [grant for grant in self._covering(member, resource) if permission in ROLES[grant.role]]
        if len(allowing) == 1:
            self.needed.update(allowing)
        elif not allowing:
            self.denied.append((member, permission, resource))
        return bool(allowing)

    def _require(self, member: str | None, permission: str, path: str) -> None:
        if not self._allows(member, permission, f"{path.split('/', 2)[2]}/"):
            raise PermissionDenied(permission)

    def _answer(self, member: str | None, request: Request) -> Reply:
        route, bucket, name = find_route(request)
        if route.permission == "storage.objects.create":
            name = request.text("name") or split_upload(request)[0]["name"]
        # A listing is a call on the bucket, which a condition on objects' names does not cover.
        resource = f"buckets/{bucket}/" + f"objects/{name}" * bool(name)
        if route.permission:
            self._allows(member, route.permission, resource)
        held = frozenset().union(*(ROLES[grant.role] for grant in self._covering(member, resource)))
        return self._storage.answer(replace(request, permissions=held))


class _BrokerOf:
    def __init__(self, broker: Broker, require):
        self._broker, self._require = broker, require

    def publish(self, topic: str, *message) -> str:
        self._require("pubsub.topics.publish", topic)
        return self._broker.publish(topic, *message)

    def subscription(self, path: str) -> "_SubscriptionOf":
        return _SubscriptionOf(self._broker.subscription(path), self._require)


class _SubscriptionOf:
    def __init__(self, subscription, require):
        self._subscription, self._require = subscription, require

    def __getattr__(self, name: str):
        self._require(
            f"pubsub.subscriptions.{'get' if name == 'settings' else 'consume'}", self._subscription.settings.name
        )
        return getattr(self._subscription, name)
