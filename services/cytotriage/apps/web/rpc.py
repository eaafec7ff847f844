"""Serves the methods of proto/ as gRPC and as JSON. Each service lists its handlers in a table named `_HANDLERS`."""

import inspect
import json
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias

from connectrpc.code import Code
from connectrpc.compat import google_protobuf_binary_codec, google_protobuf_json_codec
from connectrpc.errors import ConnectError
from connectrpc.method import IdempotencyLevel, MethodInfo, StreamType
from connectrpc.server import ConnectASGIApplication, Endpoint
from google.protobuf import descriptor_pool
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from prometheus_client import Histogram
from starlette.concurrency import run_in_threadpool

from cytotriage.apps.web.context import RequestContext
from cytotriage.cases.review import blinding
from cytotriage.common.errors import Refusal, RefusedError, TransientError
from cytotriage.reports.proto_json import json_fields
from cytotriage.v1 import access_pb2

log = logging.getLogger(__name__)

Handler: TypeAlias = Callable[[RequestContext[Any], Any], Any]
REQUEST_CONTEXT: ContextVar[RequestContext[Any]] = ContextVar("request_context")
_SECONDS = Histogram("cytotriage_api_seconds", "Time that one call took.", ["method", "code"])
_CODES = {
    Refusal.NOT_FOUND: Code.NOT_FOUND,
    Refusal.CONFLICT: Code.ABORTED,
    Refusal.NOT_READY: Code.FAILED_PRECONDITION,
}


@dataclass(frozen=True)
class RpcMethod:
    descriptor: MethodDescriptor
    handler: Handler
    """Returns the reply, or None if the method's reply has no fields."""

    @property
    def path(self) -> str:
        return f"/{self.descriptor.containing_service.full_name}/{self.descriptor.name}"

    @property
    def roles(self) -> frozenset[str]:
        options: Any = self.descriptor.GetOptions()
        return frozenset(options.Extensions[access_pb2.roles].split())

    async def invoke(self, request: Message | AsyncIterator[Message], _: object = None) -> Any:
        """Runs the handler. Raises only ConnectError."""
        ctx = REQUEST_CONTEXT.get()
        with _timed(self.descriptor.name):
            if inspect.iscoroutinefunction(self.handler):
                return await self.handler(ctx, request)
            return await run_in_threadpool(self._run, ctx, request)

    def _run(self, ctx: RequestContext[Any], request: Any) -> Message:
        # PostgreSQL cannot store or compare a zero byte.
        if any(isinstance(value, str) and "\0" in value for _, value in request.ListFields()):
            raise RefusedError(Refusal.BAD_INPUT, "A text holds a zero byte. Remove it.")
        if ctx.person.is_blinded:
            blinding.require_allowed(self.descriptor.name, request)
        reply: Message = self.handler(ctx, request) or GetMessageClass(self.descriptor.output_type)()
        if ctx.person.is_blinded:
            blinding.clear_hidden_fields(reply)
        return reply


def bind_methods(handlers: Mapping[str, Handler]) -> dict[str, RpcMethod]:
    """Looks up each "Service.Method" in proto/, and returns the methods by their own names."""
    find = descriptor_pool.Default().FindMethodByName
    return {name.split(".")[1]: RpcMethod(find(f"cytotriage.v1.{name}"), handler) for name, handler in handlers.items()}


class RpcApplication(ConnectASGIApplication[None]):
    path = "/"

    def __init__(self, methods: Iterable[RpcMethod], max_message_bytes: int) -> None:
        super().__init__(
            service=None,
            endpoints=lambda _: {method.path: _endpoint(method) for method in methods},
            read_max_bytes=max_message_bytes,
            codecs=[google_protobuf_binary_codec(), _Json()],
        )


class _Json:
    """The JSON codec, with the command line's field names. A misspelt field is an error, not an absent filter."""

    decode = staticmethod(google_protobuf_json_codec(ignore_unknown_fields=False).decode)

    def name(self) -> str:
        return "json"

    def encode(self, message: Message) -> bytes:
        return json.dumps(json_fields(message)).encode()


def _endpoint(method: RpcMethod) -> Any:
    described = method.descriptor
    info = MethodInfo(
        name=described.name,
        service_name=described.containing_service.full_name,
        input=GetMessageClass(described.input_type),
        output=GetMessageClass(described.output_type),
        idempotency_level=IdempotencyLevel.UNKNOWN,
        stream_type=StreamType.CLIENT_STREAM if described.client_streaming else StreamType.UNARY,
    )
    return (Endpoint.client_stream if described.client_streaming else Endpoint.unary)(info, method.invoke)


@contextmanager
def _timed(name: str) -> Iterator[None]:
    started, code = time.perf_counter(), "ok"
    try:
        yield
    except Exception as error:
        code = (translated := as_connect_error(error)).code.value
        raise translated from None
    finally:
        _SECONDS.labels(name, code).observe(time.perf_counter() - started)


def as_connect_error(error: Exception) -> ConnectError:
    match error:
        case ConnectError():
            return error
        case RefusedError():
            return ConnectError(_CODES.get(error.reason, Code.INVALID_ARGUMENT), error.message)
        case TransientError():
            log.warning("a call met an outage", extra={"detail": str(error)})
            return ConnectError(Code.UNAVAILABLE, f"{error} Try again.")
    log.error("a call failed", exc_info=error)
    return ConnectError(Code.INTERNAL, "The server failed. Its log says where.")
