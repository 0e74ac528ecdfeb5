"""AWS on loopback: moto, behind a layer that adds what moto lacks."""

from providers.aws.mock._isolation import without_user_config

with without_user_config():
    from providers.aws.mock._cloud import AwsCloud

__all__ = ["AwsCloud"]
