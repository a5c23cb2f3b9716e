import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.update(
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
)
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which are not part of the project."""
    folder = os.environ.get("NIGHTGATE_TEST_DATA")
    if not folder:
        pytest.skip("NIGHTGATE_TEST_DATA is not set")
    return Path(folder)
