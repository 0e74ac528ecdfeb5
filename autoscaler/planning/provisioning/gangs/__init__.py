"""All or nothing: room and nodes for pods that are of use only together. The way in is `placer.py`."""
