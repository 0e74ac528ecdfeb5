"""A nodegroups provider whose machines are files in a folder."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory

from nodegroups import BadConfiguration, Check, Clock, Context, Flag, Provider, Verdict
from nodegroups.machines import InstanceType, Machine, MachineProvider, MachineRequest
from nodegroups.testing import MachineCloud


class FolderMachines:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def list_machines(self) -> Iterator[Machine]:
        for file in self.folder.iterdir():
            if file.suffix == ".json":
                with suppress(FileNotFoundError):  # deleted while we list
                    yield Machine(name=file.stem, tags=json.loads(file.read_text())["tags"])

    def create_machine(self, request: MachineRequest) -> None:
        # A machine appears whole or not at all, and a repeat finds its name taken.
        with NamedTemporaryFile("w", dir=self.folder) as draft, suppress(FileExistsError):
            json.dump({"tags": request.tags, "settings": request.settings}, draft, default=str)
            draft.flush()
            (self.folder / f"{request.name}.json").hardlink_to(draft.name)

    def delete_machine(self, machine: Machine) -> None:
        (self.folder / f"{machine.name}.json").unlink(missing_ok=True)

    def list_instance_types(self, settings: Mapping[str, object]) -> Iterator[InstanceType]:
        """Optional: it lets a pool buy types that no group has. The prices are made up."""
        for family, gib_per_core, core_price in ("compute", 2, 0.04), ("general", 4, 0.05):
            for cores in 2, 4, 8, 16, 32:
                yield InstanceType(
                    name=f"{family}-{cores}",
                    capacity={"cpu": cores, "memory": f"{cores * gib_per_core}Gi"},
                    settings={"size": f"{family}-{cores}"},
                    price=cores * core_price,
                    labels={"nodegroups/instance-family": family},
                )


class FolderProvider(MachineProvider):
    folder: Path

    def run_checks(self) -> Iterator[Check]:
        """Optional: `autoscaler doctor` shows these beside its own checks."""
        yield from super().run_checks()
        subject = "permission to create and delete machines"
        if os.access(self.folder, os.W_OK):
            yield Check(subject, Verdict.PASSED)
        else:
            yield Check(subject, Verdict.FAILED, f"{self.folder} is not writable", "Make it writable.")


class FolderPlugin:
    description = "files in a folder (an example)"
    requires: Mapping[str, str] = {}
    flags = (Flag("machines-folder", "machines", "The folder that holds a file for each machine."),)

    def create(self, context: Context) -> Provider:
        folder = Path(str(context.flags["machines-folder"]))
        if not folder.is_dir():
            raise BadConfiguration(f"--machines-folder {folder} is not a folder. Create it first.")
        provider = FolderProvider(FolderMachines(folder), context)
        provider.folder = folder
        return provider

    def mock(self, clock: Clock) -> MachineCloud:
        """Optional: it lets `autoscaler demo` and `autoscaler mock` run on this provider."""
        folder = TemporaryDirectory()
        flags = {"machines-folder": folder.name}
        return MachineCloud(FolderMachines(Path(folder.name)), clock, flags=flags, on_close=folder.cleanup)


plugin = FolderPlugin()
