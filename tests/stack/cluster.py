"""A whole cluster on loopback: real Redis and PostgreSQL, the emulator, and each service as a process of its own."""

from contextlib import ExitStack, closing
from pathlib import Path

from cytotriage.cases.db.database import Database
from cytotriage.cases.scans.listing import list_scans
from tests.emulator import Emulator
from tests.stack.processes import ServiceProcess, run_command
from tests.stack.servers import PostgresServer, RedisServer, wait_until

SERVICES = ("dispatcher", "tiler", "inference", "aggregator")


class Stack(ExitStack):
    """Entering it starts the servers. The caller then adds the services that it wants."""

    def __init__(self, folder, storage=Emulator, **settings):
        super().__init__()
        self._storage = storage
        self.folder, self.incoming = Path(folder), Path(folder) / "incoming"
        self.settings = settings
        self.services = {}

    def __enter__(self):
        (self.folder / "logs").mkdir(parents=True, exist_ok=True)
        self.incoming.mkdir(exist_ok=True)
        with ExitStack() as started:
            self.emulator = started.enter_context(self._storage(self.folder / "emulator"))
            self.redis = started.enter_context(RedisServer(self.folder / "redis"))
            self.postgres = started.enter_context(PostgresServer(self.folder / "postgres"))
            self.cloud = self.emulator.provision("lab")
            self.settings |= self.emulator.env | {
                "CYTOTRIAGE_DATABASE_URL": self.postgres.create_database(),
                "CYTOTRIAGE_REDIS_URL": self.redis.url,
                "CYTOTRIAGE_BUCKET": self.emulator.address(self.cloud.bucket),
                "CYTOTRIAGE_WORK_BUCKET": self.emulator.address(self.cloud.work_bucket),
                "CYTOTRIAGE_SUBSCRIPTION": self.cloud.subscription,
            }
            self.database = started.enter_context(closing(Database(self.settings["CYTOTRIAGE_DATABASE_URL"])))
            self.command("migrate")
            self.push(started.pop_all())
        return self

    def add(self, service, *arguments, **settings):
        """A second tiler is named `tiler-2`."""
        cache = ["--cache", self.folder / "cache"]
        return self._start(service, ["run", service, *cache, *arguments], settings)

    def add_uploader(self, *arguments):
        """With no right but to create objects."""
        journal = ["--journal", self.folder / "upload-journal.db"]
        command = ["upload", self.incoming, *journal, "--scanner=stack", *arguments]
        return self._start("uploader", command, self.emulator.create_only_env)

    def wait_ready(self):
        for service in self.services.values():
            service.wait_ready()

    def command(self, *arguments, check=True):
        return run_command(*arguments, settings=self.settings, check=check)

    def scans(self):
        return list(list_scans(self.database))

    def events(self, message):
        """From every service's log."""
        return [event for service in self.services.values() for event in service.events(message)]

    def wait_for_results(self, count, timeout_s=120):
        wait_until(lambda: sum("finished_at" in scan for scan in self.scans()) >= count, timeout_s, f"{count} results")
        return self.scans()

    def objects(self, bucket, prefix=""):
        return self.emulator.names(bucket, prefix)

    def _start(self, kind, arguments, settings):
        others = sum(name.partition("-")[0] == kind for name in self.services)
        name = f"{kind}-{others + 1}" if others else kind
        service = ServiceProcess(arguments, self.settings | settings, self.folder / "logs" / f"{name}.log")
        self.services[name] = self.enter_context(service)
        return service
