import pytest

from tests.providers.gcp.scene import Project


@pytest.fixture
def project():
    project = Project()
    yield project
    project.cloud.close()
