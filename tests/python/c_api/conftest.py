import pytest
from harness import Api


@pytest.fixture
def api():
    return Api(cpu_device_count=2)
