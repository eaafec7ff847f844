"""A real Kubernetes API server, Caddy, and PostgreSQL and Redis that ask for TLS and a password, as Google's do."""

import json
import shutil
import subprocess
from pathlib import Path

import psycopg

from tests.deploy.tools import program, run
from tests.stack.programs import find_program
from tests.stack.servers import LOOPBACK, PostgresServer, Server, free_port


def self_signed(folder: Path) -> tuple[Path, Path]:
    """A certificate for loopback, and its key."""
    folder.mkdir(parents=True, exist_ok=True)
    chain, key = folder / "chain.pem", folder / "key.pem"
    subject = "-subj", f"/CN={folder.name}", "-addext", f"subjectAltName=IP:{LOOPBACK}"
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", *subject, "-out", chain, "-keyout", key)
    return chain, key


class Etcd(Server):
    name = "etcd"

    def _launch(self) -> subprocess.Popen:
        self.url, peers = f"http://{LOOPBACK}:{self.port}", f"http://{LOOPBACK}:{free_port()}"
        clients = f"--listen-client-urls={self.url}", f"--advertise-client-urls={self.url}"
        return self._spawn([program("etcd"), *clients, f"--listen-peer-urls={peers}", "--unsafe-no-fsync"])


class ApiServer(Server):
    name = "kube-apiserver"

    def __init__(self, folder: Path, etcd: Etcd, context: str):
        super().__init__(folder)
        self._etcd, self._context = etcd, context
        self._chain, self._key = self_signed(self.folder)
        (self.folder / "tokens.csv").write_text("secret,operator,1,system:masters\n")
        server = {"server": f"https://{LOOPBACK}:{self.port}", "certificate-authority": str(self._chain)}
        entries = {"cluster": server, "user": {"token": "secret"}, "context": {"cluster": context, "user": context}}
        config = {f"{kind}s": [{"name": context, kind: entry}] for kind, entry in entries.items()}
        (self.folder / "config").write_text(json.dumps(config))
        self.env = {"HOME": str(self.folder), "KUBECONFIG": str(self.folder / "config")}

    def kubectl(self, *arguments, **options) -> subprocess.CompletedProcess:
        return run("kubectl", f"--context={self._context}", "--warnings-as-errors", *arguments, env=self.env, **options)

    def _launch(self) -> subprocess.Popen:
        flags = {
            "etcd-servers": self._etcd.url,
            "bind-address": LOOPBACK,
            "advertise-address": LOOPBACK,
            "endpoint-reconciler-type": "none",  # any other refuses that address
            "secure-port": self.port,
            "tls-cert-file": self._chain,
            "tls-private-key-file": self._key,
            "token-auth-file": "tokens.csv",
            "service-account-issuer": f"https://{LOOPBACK}",
            "service-account-key-file": self._key,
            "service-account-signing-key-file": self._key,
            "service-cluster-ip-range": "10.96.0.0/24",
        }
        return self._spawn([program("kube-apiserver"), *(f"--{flag}={value}" for flag, value in flags.items())])

    def _answers(self) -> bool:
        return super()._answers() and self.kubectl("get", "--raw=/readyz", check=False).returncode == 0

    def stop(self) -> None:
        self.kill()  # it takes seconds to drain


class Gateway(Server):
    name = "caddy"

    def __init__(self, folder: Path, caddyfile: str, port: int):
        super().__init__(folder)
        own = caddyfile.replace("0.0.0.0", LOOPBACK).replace(f":{port} ", f":{self.port} ")
        (self.folder / "Caddyfile").write_text(own)

    def _launch(self) -> subprocess.Popen:
        return self._spawn([program("caddy"), "run"], env={"HOME": str(self.folder)})


class Memorystore(Server):
    name = "redis"

    def __init__(self, folder: Path, password: str):
        super().__init__(folder)
        self._password = password
        self.authority, self._key = self_signed(self.folder)

    def _launch(self) -> subprocess.Popen:
        address = "--bind", LOOPBACK, "--port", 0, "--tls-port", self.port, "--requirepass", self._password
        tls = "--tls-cert-file", self.authority, "--tls-key-file", self._key, "--tls-auth-clients", "no"
        return self._spawn([find_program("redis-server"), *address, *tls, "--save", ""])


class CloudSql(PostgresServer):
    def admit_only(self, user: str, password: str, database: str) -> None:
        """Over TLS, and not as a superuser."""
        self.authority, key = self_signed(self.folder)
        owner = self.data_folder.stat()
        for source, name in (self.authority, "server.crt"), (key, "server.key"):
            shutil.chown(shutil.copy(source, self.data_folder / name), owner.st_uid, owner.st_gid)
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE ROLE {user} LOGIN PASSWORD '{password}'")
            connection.execute(f"CREATE DATABASE {database} OWNER {user}")
            connection.execute("ALTER SYSTEM SET ssl = on")
            (self.data_folder / "pg_hba.conf").write_text(f"hostssl {database} {user} {LOOPBACK}/32 scram-sha-256\n")
            connection.execute("SELECT pg_reload_conf()")
