"""The Cloud Billing catalogue: SKUs worded as Google's are, at about its rates in us-central1."""

from collections.abc import Iterator

from werkzeug import Request

from providers.gcp.mock._catalog import REGION, Json
from providers.gcp.mock._wire import invalid, number

SKUS_PATH = "/v1/services/6F81-5844-456A/skus"
_MAX_PAGE = 5000
_SPOT_SHARE = 0.3
_PER_CORE_AND_GIB = {
    "N1 Predefined Instance": (0.031611, 0.004237),
    "Custom Instance": (0.033174, 0.004446),
    "N2 Instance": (0.031611, 0.004237),
    "N2 Custom Instance": (0.033174, 0.004446),
    "N2D AMD Instance": (0.027502, 0.003686),
    "E2 Instance": (0.021811, 0.002923),
    "T2D AMD Instance": (0.027502, 0.003686),
    "T2A Arm Instance": (0.0249, 0.0034),
    "C3 Instance": (0.03465, 0.003938),
    "C4A Arm Instance": (0.03086, 0.00351),
    "N4 Instance": (0.03119, 0.00354),
    "G2 Instance": (0.024988, 0.002927),
    "A2 Instance": (0.031611, 0.004237),
}
_PER_GPU = {"Tesla T4": 0.35, "L4": 0.56004, "Tesla A100": 2.933908}


def sku(
    description: str, rate: float, unit: str = "h", usage: str = "OnDemand", region: str = REGION
) -> Json:
    units, nanos = divmod(round(rate * 10**9), 10**9)
    tier = {"startUsageAmount": 0, "unitPrice": {"currencyCode": "USD", "units": str(units), "nanos": nanos}}
    return {
        "description": description,
        "category": {"serviceDisplayName": "Compute Engine", "usageType": usage},
        "serviceRegions": [region],
        "pricingInfo": [{"pricingExpression": {"usageUnit": unit, "tieredRates": [tier]}}],
    }


def usual_skus() -> Iterator[Json]:
    for name, rates in _PER_CORE_AND_GIB.items():
        for part, unit, rate in zip(("Core", "Ram"), ("h", "GiBy.h"), rates, strict=True):
            yield sku(text := f"{name} {part} running in Americas", rate, unit)
            yield sku(f"Spot Preemptible {text}", rate * _SPOT_SHARE, unit, "Preemptible")
            yield sku(f"{name} {part} running in Zurich", rate * 1.4, unit, region="europe-west6")
    for name, rate in _PER_GPU.items():
        yield sku(f"Nvidia {name} GPU running in Americas", rate)
        spot = f"Nvidia {name} GPU attached to Spot Preemptible VMs running in Americas"
        yield sku(spot, rate * _SPOT_SHARE, usage="Preemptible")
    yield sku("SSD backed Local Storage", 0.08, "GiBy.mo")
    yield sku("SSD backed Local Storage attached to Spot Preemptible VMs", 0.032, "GiBy.mo", "Preemptible")
    yield sku("Commitment v1: N2 Cpu in Americas for 1 Year", 0.019915, usage="Commit1Yr")
    yield sku("N2 Sole Tenancy Instance Core running in Americas", 0.034772)
    yield sku("N2 Custom Extended Instance Ram running in Americas", 0.00955, "GiBy.h")


def list_skus(request: Request, skus: list[Json], page_size: int) -> Json:
    if unknown := request.args.keys() - {"currencyCode", "pageSize", "pageToken"}:
        raise invalid(min(unknown), "the mock has no such parameter")
    start = number(request, "pageToken", "0")
    end = start + min(number(request, "pageSize", "0") or _MAX_PAGE, _MAX_PAGE, page_size)
    return {"skus": skus[start:end], "nextPageToken": str(end) if end < len(skus) else ""}
