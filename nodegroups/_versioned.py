"""A provider's own YAML format, read by the same rules as ours."""

from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import msgspec

S = TypeVar("S", bound="msgspec.Struct")


def parse_versioned(text: str, kind: type[S], *, too_large: str) -> S:
    """One YAML document with `version: 1`, as a msgspec struct whose lists of structs are tuples.

    Raises:
        ValueError: It has a mistake, such as an unknown or repeated key; the message gives its place and
            the remedy. Or it is over 256 KiB, for which `too_large` is the remedy.
    """
    import msgspec

    from nodegroups._yaml_file import parse_file, read_sections  # YAML is slow to import

    fields = msgspec.structs.fields(kind)
    outline = msgspec.defstruct(
        "Outline",
        [(field.name, Any) if field.required else (field.name, Any, None) for field in fields],
        rename={field.name: field.encode_name for field in fields},
    )
    read = parse_file(text, outline, too_large=too_large)
    return read_sections({field.encode_name: getattr(read, field.name) for field in fields}, kind, "")
