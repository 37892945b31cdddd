import pytest
from hypothesis import HealthCheck, settings

from bench import drivers

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

pytest_plugins = []


def pytest_addoption(parser):
    parser.addoption("--driver", choices=drivers.DRIVERS, default="chromium", help="What runs the kernel tests.")


@pytest.fixture(scope="session")
def units(request):
    """Calls a function of web/test/units.ts."""
    module = drivers.compile_module(drivers.WEB / "test" / "units.ts")
    with drivers.driving(request.config.getoption("driver"), module) as call:
        yield call
