from tests.ask.conftest import ask, save  # noqa: F401
from tests.cli.conftest import cli, served  # noqa: F401
from tests.doctor.conftest import doctor, server  # noqa: F401
from tests.sandbox.conftest import scenario, simulate  # noqa: F401
