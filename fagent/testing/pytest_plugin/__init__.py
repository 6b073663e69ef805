"""The pytest plugin. It imports the rest of fagent only for a test that is marked `recorded`.

places.py      the file that a test's or a fixture's recording is in
inventory.py   which recordings belong to no test, and which of those a renamed test adopts
running.py     a recording around each marked test, and around each fixture that tests share
summary.py     what is said at the end, and what `--fagent-prune` and `--fagent-strict` do
"""

import pytest

from fagent.testing.pytest_plugin.inventory import Inventory
from fagent.testing.pytest_plugin.running import Running
from fagent.testing.pytest_plugin.summary import Summary


def register(config: pytest.Config) -> None:
    """Add the plugin's parts to a session."""
    inventory = Inventory(config)
    config.pluginmanager.register(inventory, "fagent-inventory")
    config.pluginmanager.register(Running(config, inventory), "fagent-running")
    config.pluginmanager.register(Summary(config, inventory), "fagent-summary")
