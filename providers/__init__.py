"""The adapters that ship with nodegroups. Private: reach them through `nodegroups.open_provider`."""
