"""AWS on loopback: moto, behind a layer that adds what moto lacks."""

from providers.aws.mock._cloud import AwsCloud

__all__ = ["AwsCloud"]
