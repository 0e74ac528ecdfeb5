import pytest
from nodegroups_folder import FolderMachines

from nodegroups.testing.conformance import MachineConformance


class TestFolder(MachineConformance):
    groups_per_page = machines_per_page = 5  # a folder has no pages

    @pytest.fixture
    def machines(self, tmp_path):
        return FolderMachines(tmp_path)
