"""Real servers as child processes on loopback, which a test can stop, kill and start again."""

import contextlib
import os
import pwd
import random
import shutil
import signal
import socket
import stat
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Self

import psutil
import psycopg
import redis

from tests.stack.programs import find_program

LOOPBACK = "127.0.0.1"
# Below the ports that systems give to outgoing connections, so none takes a server's port while it is down.
SERVER_PORTS = range(15_000, 32_000)
START_TIMEOUT_S = 60
STOP_TIMEOUT_S = 15


def free_port() -> int:
    while True:
        port = random.SystemRandom().choice(SERVER_PORTS)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((LOOPBACK, port))
            return port


def wait_until(condition: Callable[[], object], timeout_s: float, what: str) -> None:
    started = time.monotonic()
    while not condition():
        if (waited_s := time.monotonic() - started) > timeout_s:
            raise TimeoutError(f"waited {timeout_s} s for {what}")
        time.sleep(min(0.02 + waited_s / 5, 0.2))  # asking often would slow the work that is waited for


class Server:
    name: str
    stop_signal = signal.SIGTERM

    def __init__(self, folder: Path):
        self.folder = Path(folder).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log_path = self.folder / f"{self.name}.log"
        self.port = free_port()
        self.process: subprocess.Popen | None = None

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception) -> None:
        self.stop()

    @property
    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def start(self) -> None:
        if self.is_running:
            return
        self.process = self._launch()
        wait_until(lambda: not self.is_running or self._answers(), START_TIMEOUT_S, f"{self.name} to start")
        if not self.is_running:
            raise self._failure()

    def stop(self) -> None:
        if self.is_running:
            self.process.send_signal(self.stop_signal)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(STOP_TIMEOUT_S)
            self.kill()

    def kill(self) -> None:
        """SIGKILL for the server and all its children."""
        if not self.is_running:
            return
        parent = psutil.Process(self.process.pid)
        parent.suspend()  # so that it starts no child after they are listed
        children = parent.children(recursive=True)
        for process in *children, parent:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        wait_until(lambda: all(map(has_ended, children)), STOP_TIMEOUT_S, f"the children of {self.name} to end")

    def _launch(self) -> subprocess.Popen:
        raise NotImplementedError

    def _answers(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, self.port)) == 0

    def _spawn(self, command: list, **options) -> subprocess.Popen:
        with self.log_path.open("ab") as log:
            options = {"cwd": self.folder, "stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | options
            return subprocess.Popen(list(map(str, command)), **options)

    def _failure(self) -> RuntimeError:
        return RuntimeError(f"{self.name} did not start:\n{self.log_path.read_text()[-2000:]}")


class RedisServer(Server):
    """Keeps nothing on disk, so a restart wipes it."""

    name = "redis"

    @property
    def url(self) -> str:
        return f"redis://{LOOPBACK}:{self.port}/0"

    def _launch(self) -> subprocess.Popen:
        address = ["--bind", LOOPBACK, "--port", self.port]
        memory = ["--save", "", "--appendonly", "no", "--maxmemory-policy", "noeviction"]
        return self._spawn([find_program("redis-server"), *address, *memory])

    def _answers(self) -> bool:
        if not super()._answers():
            return False
        with redis.Redis.from_url(self.url) as client:
            return client.ping()


class PostgresServer(Server):
    """Keeps its data in the folder, unless the user that it runs as cannot get there.

    PostgreSQL refuses to run as root, so root runs it as nobody. If a private folder then bars the way, the data goes
    to a temporary folder, which lasts until the `with` block ends.
    """

    name = "postgres"
    stop_signal = signal.SIGINT  # SIGTERM would wait for clients to leave

    def __init__(self, folder: Path, *settings: str):
        super().__init__(folder)
        self._settings = settings
        self._account = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        self._data_is_temporary = self._account is not None and not _anyone_can_enter(self.folder)
        self.data_folder = self.folder / "postgres-data"
        if self._data_is_temporary:
            self.data_folder = Path(tempfile.mkdtemp(prefix="postgres-data-"))

    def __exit__(self, *exception) -> None:
        super().__exit__()
        if self._data_is_temporary:
            shutil.rmtree(self.data_folder)

    @property
    def url(self) -> str:
        return self._url_of("postgres")

    def create_database(self, template: str = "template1") -> str:
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self._url_of(name)

    def drop_database(self, url: str) -> None:
        """Its files are far quicker to delete before they have reached the disk."""
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def _url_of(self, database: str) -> str:
        return f"postgresql://postgres@{LOOPBACK}:{self.port}/{database}"

    def _launch(self) -> subprocess.Popen:
        if not (self.data_folder / "PG_VERSION").exists():
            self._initialise()
        settings = [f"--listen_addresses={LOOPBACK}", f"--port={self.port}", "--unix_socket_directories="]
        return self._spawn_program("postgres", *settings, "--max_connections=200", *self._settings)

    def _initialise(self) -> None:
        self.data_folder.mkdir(mode=0o700, exist_ok=True)
        if self._account:
            os.chown(self.data_folder, self._account.pw_uid, self._account.pw_gid)
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        if self._spawn_program("initdb", *options).wait() != 0:
            raise self._failure()

    def _spawn_program(self, program: str, *arguments: str) -> subprocess.Popen:
        account = self._account
        identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []} if account else {}
        command = [find_program(program), "-D", self.data_folder, *arguments]
        return self._spawn(command, cwd=self.data_folder, **identity)

    def _answers(self) -> bool:
        try:
            psycopg.connect(self.url, connect_timeout=5).close()
        except psycopg.OperationalError:
            return False
        return True


def _anyone_can_enter(folder: Path) -> bool:
    return all(step.stat().st_mode & stat.S_IXOTH for step in (folder, *folder.parents))


def has_ended(process: psutil.Process) -> bool:
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE  # a container may never reap it
    except psutil.NoSuchProcess:
        return True
