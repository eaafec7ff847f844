"""Options that several commands share."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.core import ParameterSource

from cytotriage.common.errors import Refusal, RefusedError, missing_extra_error
from cytotriage.detection.models.card import MIN_SQUAMOUS_CELLS, PREPARATIONS
from cytotriage.runtime.settings import DataFolder

if TYPE_CHECKING:
    from cytotriage.cases.db.database import Database
    from cytotriage.runtime.storage.store import Store

Command = TypeVar("Command", bound=Callable[..., Any])
DEFAULT_DATA = Path("cytotriage-data")
ANY_PATH = click.Path(path_type=Path, readable=False)  # unchecked, so that a bad path refuses only that input
FILE = click.Path(path_type=Path, dir_okay=False)
FOLDER = click.Path(path_type=Path, file_okay=False)
SPECIMEN = click.Choice([*MIN_SQUAMOUS_CELLS], case_sensitive=False)
PREPARATION = click.Choice(PREPARATIONS, case_sensitive=False)
PORT = click.IntRange(1, 65535)
_FORMAT_SUFFIXES = {
    *(".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx", ".xlsm", ".xls", ".ods", ".rds", ".rdml"),
    *(".html", ".htm", ".xml", ".pdf", ".docx", ".png", ".svg", ".gz", ".zip"),
}


class OutputFile(click.Path):
    """A file to write. A name with the suffix of another format is refused."""

    def __init__(self, *suffixes: str, allow_dash: bool = False) -> None:
        super().__init__(path_type=Path, dir_okay=False, allow_dash=allow_dash)
        self._suffixes = suffixes

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if (suffix := Path(value).suffix.lower()) in _FORMAT_SUFFIXES and suffix not in self._suffixes:
            self.fail(f"this writes a {self._suffixes[0]} file, not {suffix}. Change the name.", param, ctx)
        return super().convert(value, param, ctx)


CSV_OUTPUT = OutputFile(".csv")


def setting(flag: str, *name: str, **details: Any) -> Callable[[Command], Command]:
    """An option that a CYTOTRIAGE_* variable of the same name can set."""
    details.setdefault("show_default", details.get("default") != "")
    variable = f"CYTOTRIAGE_{flag[2:].replace('-', '_').upper()}"
    return click.option(flag, *name, envvar=variable, show_envvar=True, **details)


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else.")
sheet_option = click.option("--sheet", metavar="NAME", help="The sheet to read, if several have the columns.")
decimal_option = click.option(
    "--decimal", "decimal_mark", type=click.Choice([".", ","]), help="The decimal mark, if the numbers do not show it."
)
real_fields_option = click.option(
    "--real-fields", metavar="LABELS IMAGES", type=(FILE, FOLDER), help="Labelled photographs, and their folder."
)
database_url_option = setting("--database-url", metavar="URL", default="", help="A cluster's PostgreSQL.")
BUCKET_FORMS = "NAME in Cloud Storage, s3://NAME, or a shared folder's path"
bucket_option = setting("--bucket", metavar="NAME", default="", help=f"Where uploaders put slides: {BUCKET_FORMS}.")
server_option = setting(
    "--server", metavar="URL", default="", help="The dashboard's address, for uploads with the token CYTOTRIAGE_TOKEN."
)
work_bucket_option = setting(
    "--work-bucket", metavar="NAME", default="", help="For candidates and models; one for each cluster."
)
data_option = setting("--data", metavar="DIR", type=FOLDER, help=f"The folder of `serve`.  [default: {DEFAULT_DATA}]")
database_options = together(data_option, database_url_option)
connection_options = together(
    database_url_option,
    setting("--redis-url", metavar="URL", default="", help="A cluster's Redis."),
    bucket_option,
    work_bucket_option,
    setting("--subscription", metavar="PATH", default="", help="Optional events: projects/P/subscriptions/S."),
)
model_option = setting(
    "--model",
    "models",
    metavar="BUNDLE",
    type=ANY_PATH,
    multiple=True,
    help="The model to use instead of the shipped one. It may be given once for each preparation.",
)
device_option = setting("--device", type=click.Choice(["cpu", "gpu"], False), default="cpu", help="What runs models.")
preparation_option = setting(
    "--preparation", type=PREPARATION, help="The preparation of slides whose file or folder name does not say."
)
running_options = together(
    model_option,
    device_option,
    setting(
        "--methylation-models",
        metavar="PATH",
        type=click.Path(exists=True, path_type=Path),
        multiple=True,
        help="A model's file, or a folder of them. May be repeated.  [default: the simulated demo model]",
    ),
    setting("--threads", type=click.IntRange(1, 64), help="Tasks at a time.  [default: the cores, at most 4]"),
    setting(
        "--cache-gib",
        type=click.FloatRange(0, min_open=True, max=1e6),
        default=20.0,
        help="Disk for copies of slides that only OpenSlide reads.",
    ),
    setting("--host", default="127.0.0.1", help="The address to listen on."),
)


@contextmanager
def open_database(data: Path | None, database_url: str, *, check_schema: bool = True) -> Iterator["Database"]:
    from cytotriage.cases.db.database import Database, SqliteFile

    place: str | Path = database_url
    if means_data_folder(data, database_url):
        place = DataFolder(data or DEFAULT_DATA).database
        if not place.is_file():
            fix = "Give the folder of `cytotriage serve` with --data, or a cluster's --database-url."
            raise RefusedError(Refusal.NOT_FOUND, f"There is no database in {place.parent}. {fix}")
    else:
        require_extra("cluster", "psycopg")
    with closing(Database(place, SqliteFile.connect_or_read)) as database:
        if check_schema:
            database.require_current()
        yield database
        if database.file:
            database.file.require_unchanged()


def open_slide_store(data: Path | None, database_url: str, bucket: str) -> "Store":
    from cytotriage.runtime.storage.opening import open_store, open_store_of

    if means_data_folder(data, database_url):
        return open_store_of(DataFolder(data or DEFAULT_DATA))
    if not bucket:
        raise click.UsageError("A cluster's slides and tiles need --bucket.")
    return open_store(bucket, is_in_use=True)


def means_data_folder(data: Path | None, database_url: str) -> bool:
    """Whether the options name a data folder rather than a cluster. A typed option overrides the environment."""
    if not (data and database_url):
        return not database_url
    return _overrides("data", "database_url")


def means_server(server: str | None, bucket: str | None) -> bool:
    """Whether the options name a server rather than a bucket. A typed option overrides the environment."""
    return _overrides("server", "bucket") if server and bucket else bool(server)


def is_typed(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) == ParameterSource.COMMANDLINE


def _overrides(first: str, second: str) -> bool:
    if is_typed(first) == is_typed(second):
        raise click.UsageError(f"Give either --{first} or --{second}, not both.".replace("_", "-"))
    return is_typed(first)


def require_extra(extra: str, module: str) -> None:
    if not find_spec(module):
        raise missing_extra_error(extra)
