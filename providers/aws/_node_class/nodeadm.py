"""User data for Amazon Linux 2023: a MIME archive of the user's parts, and then a NodeConfig, which wins."""

import email
import email.policy
import hashlib
import json
import re

import msgspec

from nodegroups import BadConfiguration
from providers.aws._api import Json
from providers.aws._node_class.joining import Joining, typed_text
from providers.aws._node_class.spec import Spec

NODE_CONFIG = "application/node.eks.aws"
_AS_WRITTEN = email.policy.compat32.clone(mangle_from_=False, max_line_length=0)
_IS_NODE_CONFIG = re.compile(r"""\bkind["']?\s*:\s*["']?NodeConfig\b""")


def user_data(spec: Spec, joining: Joining) -> str:
    own = f"Content-Type: {NODE_CONFIG}\n\n{json.dumps(_node_config(spec, joining))}\n"
    parts = [*_parts(typed_text(spec.user_data).lstrip()), own]
    boundary = hashlib.sha256("".join(parts).encode()).hexdigest()[:24]
    body = "".join(f"--{boundary}\n{part}\n" for part in parts)
    return (
        f'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="{boundary}"\n\n{body}--{boundary}--\n'
    )


def _node_config(spec: Spec, joining: Joining) -> Json:
    cluster, labels = joining.cluster, ",".join(f"{key}={value}" for key, value in joining.labels.items())
    taints = [{"key": each.key, "value": each.value, "effect": each.effect} for each in joining.taints]
    config = msgspec.to_builtins(spec.kubelet) | {"maxPods": joining.max_pods}
    settings: Json = {
        "cluster": {
            "name": cluster.name,
            "apiServerEndpoint": cluster.endpoint,
            "certificateAuthority": cluster.certificate,
            "cidr": cluster.service_range,
        },
        "kubelet": {"config": config | {"registerWithTaints": taints}, "flags": [f"--node-labels={labels}"]},
    }
    if spec.instance_store_policy:
        settings["instance"] = {"localStorage": {"strategy": "RAID0"}}
    return {"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": settings}


def _parts(text: str) -> list[str]:
    """Each with its headers."""
    if not text.lower().startswith(("mime-version:", "content-type:")):
        return [f"Content-Type: {_content_type(text)}\n\n{text}"] if text else []
    archive = email.message_from_bytes(text.encode(), policy=_AS_WRITTEN)
    if archive.get_content_maintype() != "multipart":
        return [text]
    if not archive.is_multipart():
        raise BadConfiguration("spec.userData is a MIME archive whose boundary is not found. Correct it.")
    parts = (part for part in archive.get_payload() if not isinstance(part, str) and part.get_payload())
    return [part.as_bytes(policy=_AS_WRITTEN).decode() for part in parts]


def _content_type(text: str) -> str:
    if text.startswith("#cloud-config"):
        return "text/cloud-config"
    is_config = not text.startswith("#!") and _IS_NODE_CONFIG.search(text)
    return NODE_CONFIG if is_config else 'text/x-shellscript; charset="us-ascii"'
