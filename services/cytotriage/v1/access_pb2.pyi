import datetime

from google.protobuf import descriptor_pb2 as _descriptor_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor
ROLES_FIELD_NUMBER: _ClassVar[int]
roles: _descriptor.FieldDescriptor

class User(_message.Message):
    __slots__ = ("name", "roles", "blinded", "seen_at", "tokens", "version", "full_name", "title", "has_password")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ROLES_FIELD_NUMBER: _ClassVar[int]
    BLINDED_FIELD_NUMBER: _ClassVar[int]
    SEEN_AT_FIELD_NUMBER: _ClassVar[int]
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    FULL_NAME_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    HAS_PASSWORD_FIELD_NUMBER: _ClassVar[int]
    name: str
    roles: _containers.RepeatedScalarFieldContainer[str]
    blinded: bool
    seen_at: _timestamp_pb2.Timestamp
    tokens: _containers.RepeatedCompositeFieldContainer[Token]
    version: int
    full_name: str
    title: str
    has_password: bool
    def __init__(self, name: _Optional[str] = ..., roles: _Optional[_Iterable[str]] = ..., blinded: _Optional[bool] = ..., seen_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., tokens: _Optional[_Iterable[_Union[Token, _Mapping]]] = ..., version: _Optional[int] = ..., full_name: _Optional[str] = ..., title: _Optional[str] = ..., has_password: _Optional[bool] = ...) -> None: ...

class Token(_message.Message):
    __slots__ = ("id", "label", "created_at", "expires_at")
    ID_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    CREATED_AT_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_AT_FIELD_NUMBER: _ClassVar[int]
    id: int
    label: str
    created_at: _timestamp_pb2.Timestamp
    expires_at: _timestamp_pb2.Timestamp
    def __init__(self, id: _Optional[int] = ..., label: _Optional[str] = ..., created_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., expires_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class AuditEvent(_message.Message):
    __slots__ = ("at", "actor", "action", "case_id", "accession", "scan_id", "detail", "file", "description")
    AT_FIELD_NUMBER: _ClassVar[int]
    ACTOR_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    CASE_ID_FIELD_NUMBER: _ClassVar[int]
    ACCESSION_FIELD_NUMBER: _ClassVar[int]
    SCAN_ID_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    at: _timestamp_pb2.Timestamp
    actor: str
    action: str
    case_id: int
    accession: str
    scan_id: str
    detail: str
    file: str
    description: str
    def __init__(self, at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., actor: _Optional[str] = ..., action: _Optional[str] = ..., case_id: _Optional[int] = ..., accession: _Optional[str] = ..., scan_id: _Optional[str] = ..., detail: _Optional[str] = ..., file: _Optional[str] = ..., description: _Optional[str] = ...) -> None: ...

class GetSessionRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetSessionResponse(_message.Message):
    __slots__ = ("user", "countersign_positives", "reread_share", "software_version", "notice", "max_slide_bytes", "constants", "password_step")
    USER_FIELD_NUMBER: _ClassVar[int]
    COUNTERSIGN_POSITIVES_FIELD_NUMBER: _ClassVar[int]
    REREAD_SHARE_FIELD_NUMBER: _ClassVar[int]
    SOFTWARE_VERSION_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    MAX_SLIDE_BYTES_FIELD_NUMBER: _ClassVar[int]
    CONSTANTS_FIELD_NUMBER: _ClassVar[int]
    PASSWORD_STEP_FIELD_NUMBER: _ClassVar[int]
    user: User
    countersign_positives: bool
    reread_share: float
    software_version: str
    notice: str
    max_slide_bytes: float
    constants: ServerConstants
    password_step: str
    def __init__(self, user: _Optional[_Union[User, _Mapping]] = ..., countersign_positives: _Optional[bool] = ..., reread_share: _Optional[float] = ..., software_version: _Optional[str] = ..., notice: _Optional[str] = ..., max_slide_bytes: _Optional[float] = ..., constants: _Optional[_Union[ServerConstants, _Mapping]] = ..., password_step: _Optional[str] = ...) -> None: ...

class ServerConstants(_message.Message):
    __slots__ = ("cell_side_um", "max_crop_side_um", "max_crop_px", "tile_px", "min_mpp", "max_mpp", "max_comment_length", "max_verdicts", "max_import_bytes", "default_token_days", "default_quality_weeks", "not_amplified_delta_ct", "cause_labels", "step_labels", "min_password_length")
    class CauseLabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class StepLabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    CELL_SIDE_UM_FIELD_NUMBER: _ClassVar[int]
    MAX_CROP_SIDE_UM_FIELD_NUMBER: _ClassVar[int]
    MAX_CROP_PX_FIELD_NUMBER: _ClassVar[int]
    TILE_PX_FIELD_NUMBER: _ClassVar[int]
    MIN_MPP_FIELD_NUMBER: _ClassVar[int]
    MAX_MPP_FIELD_NUMBER: _ClassVar[int]
    MAX_COMMENT_LENGTH_FIELD_NUMBER: _ClassVar[int]
    MAX_VERDICTS_FIELD_NUMBER: _ClassVar[int]
    MAX_IMPORT_BYTES_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_TOKEN_DAYS_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_QUALITY_WEEKS_FIELD_NUMBER: _ClassVar[int]
    NOT_AMPLIFIED_DELTA_CT_FIELD_NUMBER: _ClassVar[int]
    CAUSE_LABELS_FIELD_NUMBER: _ClassVar[int]
    STEP_LABELS_FIELD_NUMBER: _ClassVar[int]
    MIN_PASSWORD_LENGTH_FIELD_NUMBER: _ClassVar[int]
    cell_side_um: float
    max_crop_side_um: float
    max_crop_px: int
    tile_px: int
    min_mpp: float
    max_mpp: float
    max_comment_length: int
    max_verdicts: int
    max_import_bytes: int
    default_token_days: int
    default_quality_weeks: int
    not_amplified_delta_ct: float
    cause_labels: _containers.ScalarMap[str, str]
    step_labels: _containers.ScalarMap[str, str]
    min_password_length: int
    def __init__(self, cell_side_um: _Optional[float] = ..., max_crop_side_um: _Optional[float] = ..., max_crop_px: _Optional[int] = ..., tile_px: _Optional[int] = ..., min_mpp: _Optional[float] = ..., max_mpp: _Optional[float] = ..., max_comment_length: _Optional[int] = ..., max_verdicts: _Optional[int] = ..., max_import_bytes: _Optional[int] = ..., default_token_days: _Optional[int] = ..., default_quality_weeks: _Optional[int] = ..., not_amplified_delta_ct: _Optional[float] = ..., cause_labels: _Optional[_Mapping[str, str]] = ..., step_labels: _Optional[_Mapping[str, str]] = ..., min_password_length: _Optional[int] = ...) -> None: ...

class SetBlindedRequest(_message.Message):
    __slots__ = ("blinded",)
    BLINDED_FIELD_NUMBER: _ClassVar[int]
    blinded: bool
    def __init__(self, blinded: _Optional[bool] = ...) -> None: ...

class SetBlindedResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class SetPasswordRequest(_message.Message):
    __slots__ = ("password", "old_password")
    PASSWORD_FIELD_NUMBER: _ClassVar[int]
    OLD_PASSWORD_FIELD_NUMBER: _ClassVar[int]
    password: str
    old_password: str
    def __init__(self, password: _Optional[str] = ..., old_password: _Optional[str] = ...) -> None: ...

class SetPasswordResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListUsersRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListUsersResponse(_message.Message):
    __slots__ = ("users",)
    USERS_FIELD_NUMBER: _ClassVar[int]
    users: _containers.RepeatedCompositeFieldContainer[User]
    def __init__(self, users: _Optional[_Iterable[_Union[User, _Mapping]]] = ...) -> None: ...

class SetUserRequest(_message.Message):
    __slots__ = ("name", "roles", "version", "full_name", "title")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ROLES_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    FULL_NAME_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    name: str
    roles: _containers.RepeatedScalarFieldContainer[str]
    version: int
    full_name: str
    title: str
    def __init__(self, name: _Optional[str] = ..., roles: _Optional[_Iterable[str]] = ..., version: _Optional[int] = ..., full_name: _Optional[str] = ..., title: _Optional[str] = ...) -> None: ...

class SetUserResponse(_message.Message):
    __slots__ = ("user",)
    USER_FIELD_NUMBER: _ClassVar[int]
    user: User
    def __init__(self, user: _Optional[_Union[User, _Mapping]] = ...) -> None: ...

class CreateTokenRequest(_message.Message):
    __slots__ = ("user", "label", "valid_days")
    USER_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    VALID_DAYS_FIELD_NUMBER: _ClassVar[int]
    user: str
    label: str
    valid_days: int
    def __init__(self, user: _Optional[str] = ..., label: _Optional[str] = ..., valid_days: _Optional[int] = ...) -> None: ...

class CreateTokenResponse(_message.Message):
    __slots__ = ("token", "secret")
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    SECRET_FIELD_NUMBER: _ClassVar[int]
    token: Token
    secret: str
    def __init__(self, token: _Optional[_Union[Token, _Mapping]] = ..., secret: _Optional[str] = ...) -> None: ...

class RevokeTokenRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: int
    def __init__(self, id: _Optional[int] = ...) -> None: ...

class RevokeTokenResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class CreateSignInLinkRequest(_message.Message):
    __slots__ = ("user",)
    USER_FIELD_NUMBER: _ClassVar[int]
    user: str
    def __init__(self, user: _Optional[str] = ...) -> None: ...

class CreateSignInLinkResponse(_message.Message):
    __slots__ = ("url",)
    URL_FIELD_NUMBER: _ClassVar[int]
    url: str
    def __init__(self, url: _Optional[str] = ...) -> None: ...

class ListAuditEventsRequest(_message.Message):
    __slots__ = ("case_id", "actor", "page_size", "page_token", "accession", "action", "since", "until", "changes_only")
    CASE_ID_FIELD_NUMBER: _ClassVar[int]
    ACTOR_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    ACCESSION_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    CHANGES_ONLY_FIELD_NUMBER: _ClassVar[int]
    case_id: int
    actor: str
    page_size: int
    page_token: str
    accession: str
    action: str
    since: _timestamp_pb2.Timestamp
    until: _timestamp_pb2.Timestamp
    changes_only: bool
    def __init__(self, case_id: _Optional[int] = ..., actor: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., accession: _Optional[str] = ..., action: _Optional[str] = ..., since: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., until: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., changes_only: _Optional[bool] = ...) -> None: ...

class ListAuditEventsResponse(_message.Message):
    __slots__ = ("events", "next_page_token")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[AuditEvent]
    next_page_token: str
    def __init__(self, events: _Optional[_Iterable[_Union[AuditEvent, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...
