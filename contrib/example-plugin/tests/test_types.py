import json
from contextlib import closing
from pathlib import Path

from nodegroups_folder import plugin

from nodegroups import Context, Pattern
from nodegroups.testing import VirtualClock

GROUPS = Path(__file__).parents[1] / "groups.yaml"


def test_a_type_that_no_group_has_is_bought_with_the_image_of_the_pattern(tmp_path):
    context = Context(cloud_config=GROUPS, flags={"machines-folder": str(tmp_path)}, clock=VirtualClock())
    with closing(plugin.create(context)) as provider:
        provider.use_patterns([Pattern(pool="any", groups=["web"])])
        provider.refresh()
        dearest = max(provider.catalogue("any").offerings, key=lambda offering: offering.price)

        provider.create_group(dearest.origin)
        (created,) = (group for group in provider.node_groups() if group.id != "web")
        created.increase_size(1)

    (machine,) = tmp_path.iterdir()
    assert json.loads(machine.read_text())["settings"] == {"image": "debian-13", "size": "general-32"}
