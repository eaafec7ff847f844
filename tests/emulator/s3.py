"""A real S3 server, MinIO, behind the emulator's faults and controls."""

import json
import os
import subprocess
from contextlib import ExitStack, suppress
from functools import cached_property
from http.client import HTTPConnection

import boto3

from tests.emulator import Cloud, Emulator
from tests.emulator.s3_proxy import SUBSCRIPTION
from tests.stack.programs import find_program
from tests.stack.servers import LOOPBACK, Server

_KEY, _SECRET = "test-key", "test-secret"
UPLOADER_POLICY = {
    "Version": "2012-10-17",
    "Statement": [
        {
            "Effect": "Allow",
            "Action": ["s3:PutObject", "s3:ListMultipartUploadParts", "s3:ListBucket"],
            "Resource": ["arn:aws:s3:::*"],
        }
    ],
}
"""The rights that docs/storage.md gives a scanner's key."""


class MinioServer(Server):
    name = "minio"

    def _launch(self) -> subprocess.Popen:
        settings = {"MINIO_ROOT_USER": _KEY, "MINIO_ROOT_PASSWORD": _SECRET, "HOME": str(self.folder)}
        settings |= dict.fromkeys(["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"], "off")
        settings["MINIO_CI_CD"] = "on"  # or it sets aside a gigabyte of memory
        command = [find_program("minio"), "server", "--quiet", "--address", f"{LOOPBACK}:{self.port}", "objects"]
        return self._spawn(command, env=settings)

    def _answers(self) -> bool:
        with suppress(OSError), ExitStack() as stack:
            stack.callback((connection := HTTPConnection(LOOPBACK, self.port, timeout=5)).close)
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        return False


class S3Emulator(Emulator):
    def __enter__(self) -> "S3Emulator":
        with ExitStack() as started:
            self.server = started.enter_context(MinioServer(self.folder))
            self._arguments = ["--s3-port", str(self.server.port)]
            super().__enter__()
            started.pop_all()
        return self

    def __exit__(self, *exception) -> None:
        self.server.stop()
        super().__exit__()

    @property
    def env(self) -> dict[str, str]:
        """Explicit keys and a loopback address, and nothing from the developer's own AWS settings."""
        return {
            "AWS_ENDPOINT_URL": self.storage_url,
            "AWS_ENDPOINT_URL_S3": self.storage_url,
            "AWS_ACCESS_KEY_ID": _KEY,
            "AWS_SECRET_ACCESS_KEY": _SECRET,
            "AWS_SESSION_TOKEN": "",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    @cached_property
    def create_only_env(self) -> dict[str, str]:
        key = self._client("sts").assume_role(
            RoleArn="arn:minio:iam:::role/uploader",
            RoleSessionName="uploader",
            Policy=json.dumps(UPLOADER_POLICY),
            DurationSeconds=43_200,
        )["Credentials"]
        return self.env | {
            "AWS_ACCESS_KEY_ID": key["AccessKeyId"],
            "AWS_SECRET_ACCESS_KEY": key["SecretAccessKey"],
            "AWS_SESSION_TOKEN": key["SessionToken"],
        }

    @cached_property
    def client(self):
        """It reaches the server directly, past the faults."""
        return self._client("s3")

    def provision(self, name: str) -> Cloud:
        for kind in "slides", "work":
            self.client.create_bucket(Bucket=f"{name}-{kind}")
        return Cloud(f"{name}-slides", f"{name}-work", topic="", subscription=SUBSCRIPTION)

    def address(self, bucket: str) -> str:
        return f"s3://{bucket}"

    def names(self, bucket: str, prefix: str = "") -> list[str]:
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        return [each["Key"] for page in pages for each in page.get("Contents", [])]

    def _client(self, service: str):
        session = boto3.Session(_KEY, _SECRET, region_name="us-east-1")
        return session.client(service, endpoint_url=f"http://{LOOPBACK}:{self.server.port}")
