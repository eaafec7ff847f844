from tests.apps.api.conftest import lab, policy  # noqa: F401
from tests.pipeline.conftest import rig, tiny  # noqa: F401
