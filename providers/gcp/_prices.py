"""Keeps Google's price list, and gives groups and their VMs a price by it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from urllib.parse import urlencode

import msgspec
import requests

from nodegroups import Check, Clock, CloudError, GroupState, PriceFetcher, Throttled, TtlCache, Verdict
from providers.gcp._auth import describe
from providers.gcp._machine_types import Purchase
from providers.gcp._members import Source
from providers.gcp._mig import Reading
from providers.gcp._names import zones_of
from providers.gcp._other_apis import OtherApis
from providers.gcp._price_list import PriceList, Sku, SkuPage
from providers.gcp._template import TemplateReader

_BILLING, _SKUS = "https://cloudbilling.googleapis.com", "/v1/services/6F81-5844-456A/skus"
_LIFETIME = 24 * 3600
_PAGE_SIZE, _MOST_PAGES = 5000, 40
_DO_NOT_ASK = "--gce-prices=false"
_REMEDY = (
    "It needs the Cloud Billing API (`gcloud services enable cloudbilling.googleapis.com`), a route to it, "
    f"and the cloud-platform access scope. To do without, pass {_DO_NOT_ASK}."
)


class Prices:
    """The list is read beside the refresh, and only while `is_wanted`."""

    def __init__(self, apis: OtherApis, templates: TemplateReader, clock: Clock, *, is_wanted: bool) -> None:
        self.is_wanted = is_wanted
        self._apis, self._templates = apis, templates
        self._list = PriceFetcher[None, PriceList]("Google's price list", self._fetch, clock, ttl=_LIFETIME)
        # Of the VMs whose template is no longer their group's.
        self._earlier: TtlCache[Source, Purchase] = TtlCache(clock, 3600, retry=600)

    def renew(self) -> None:
        self._list.start([None] if self.is_wanted else [])
        self._list.wait()

    def price(self, region: str, bought: Purchase | None) -> float | None:
        prices = self._list.get(None)
        return prices.price(region, bought) if prices and bought else None

    def apply(self, state: GroupState[Reading], *, fetch: bool) -> GroupState[Reading]:
        """Without `fetch` it makes no call."""
        if state.declared_price is not None or not self._list.get(None):
            return state
        read, region = state.native, state.native.group.ref.scope.region
        next_prices = [self.price(region, each) for each in read.purchases.values()]
        known = [price for price in next_prices if price is not None]
        sources = read.members.sources
        prices = {each: self.price(region, self._purchase(read, each, fetch)) for each in {*sources.values()}}
        return replace(
            state,
            price=max(known) if known and known == next_prices else None,
            instances=[
                replace(i, price=prices[sources[i.id]]) if i.id in sources else i for i in state.instances
            ],
        )

    def run_checks(self) -> Iterator[Check]:
        subject = "the Cloud Billing API"
        if not self.is_wanted:
            return
        try:
            self._page("", size=1)
        except CloudError as error:
            yield Check(subject, Verdict.WARNING, str(error), "Mend that, or set prices in --config.")
        else:
            yield Check(subject, Verdict.PASSED, "it answers")

    def warnings(self) -> list[str]:
        return self._list.warnings()

    def close(self) -> None:
        self._list.close()

    def _purchase(self, read: Reading, source: Source, fetch: bool) -> Purchase | None:
        if source in read.purchases:
            return read.purchases[source]
        scope = read.group.ref.scope
        if fetch:
            load = partial(self._templates.purchase, scope.project, zones_of(scope, read.mig), source)
            self._earlier.renew({source: load}, limit=1)
        return found if isinstance(found := self._earlier.peek(source), Purchase) else None

    def _fetch(self, _: Sequence[None]) -> dict[None, PriceList]:
        if not (prices := PriceList(self._skus())):
            raise CloudError(f"none of its SKUs is known to be for a VM. Pass {_DO_NOT_ASK}.")
        return {None: prices}

    def _skus(self) -> Iterator[Sku]:
        token = ""
        for _ in range(_MOST_PAGES):
            page = self._page(token, _PAGE_SIZE)
            yield from page.skus
            if not (token := page.next_page_token):
                return
        raise CloudError(f"it has more than {_MOST_PAGES} pages")

    def _page(self, token: str, size: int) -> SkuPage:
        query = urlencode({"currencyCode": "USD", "pageSize": size} | ({"pageToken": token} if token else {}))
        try:
            reply = self._apis.call("GET", _BILLING, f"{_SKUS}?{query}", opt_out=_DO_NOT_ASK)
            return msgspec.json.decode(reply, type=SkuPage, strict=False)  # an int64 comes as a string
        except requests.RequestException as error:
            if error.response is not None and error.response.status_code == 429:
                raise Throttled("the Cloud Billing API asks for fewer calls") from None
            raise CloudError(f"the call failed ({describe(error)}). {_REMEDY}") from None
        except msgspec.DecodeError:
            raise CloudError(f"the reply is not a list of SKUs. {_REMEDY}") from None
