"""What a model's tokens cost: the listed price, the one that the spec declares, or unknown."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from urllib.parse import urlsplit

from sessions.engine.cost import Cost
from sessions.engine.spec import Prices, Spec, Stage
from sessions.engine.strategies.llm.endpoint import address, split_model, vertex_location

REGIONAL = 1.1
"""The list has the price of a global endpoint. One that keeps data in a region costs a tenth more."""
_SELLERS = {"bedrock": "aws", "vertex": "google"}


@dataclass(frozen=True, slots=True)
class Tokens:
    input: int
    """All of the prompt, the cached parts included."""
    output: int
    cache_read: int = 0
    cache_write: int = 0
    long_cache: bool = False
    """The cache was written for an hour, which costs more than for five minutes."""


@dataclass(frozen=True, slots=True)
class Pricing:
    name: str = ""
    seller: str | None = None
    """The provider under which genai-prices lists the model."""
    declared: Prices | None = None
    surcharge: float = 1.0

    @property
    def known(self) -> bool:
        return bool(self.declared or self.seller)

    def cost(self, tokens: Tokens, api_calls: int = 1) -> Cost:
        return Cost(tokens.input + tokens.output, self._dollars(tokens), api_calls, unpriced=not self.known)

    def served_by(self, name: str) -> "Pricing":
        """An Azure deployment may be named after one model and run another. The dearer one is charged."""
        if self.seller != "azure" or not listed_pricing(f"azure:{name}").known:
            return self
        return max(self, replace(self, name=name), key=_typical)

    def _dollars(self, tokens: Tokens) -> float:
        read = min(tokens.cache_read, tokens.input)
        written = min(tokens.cache_write, tokens.input - read)
        if self.declared:
            # Whoever charges for writing the cache asks a quarter more, or twice as much for an hour.
            prompt = tokens.input + written * (1.0 if tokens.long_cache else 0.25)
            return (prompt * self.declared.input + tokens.output * self.declared.output) / 1e6
        if not self.seller:
            return 0.0
        from genai_prices import Usage, calc_price

        usage = Usage(
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_1h_tokens=written * tokens.long_cache,
        )
        return self.surcharge * float(calc_price(usage, self.name, provider_id=self.seller).total_price)


def _typical(pricing: Pricing) -> tuple[bool, float]:
    return pricing.known, pricing.cost(Tokens(5000, 1000)).dollars


def listed_pricing(model: str, base_url: str | None = None) -> Pricing:
    provider, name = split_model(model)
    if provider == "ollama":
        host = urlsplit(address(provider, base_url) or "").hostname or ""
        hosted = name.endswith(("-cloud", ":cloud")) or f".{host}".endswith(".ollama.com")
        return Pricing(name, declared=None if hosted else Prices(input=0.0, output=0.0))
    if provider == "bedrock" and "us-gov" in name:  # It costs more than the list says.
        return Pricing(name)
    seller = _seller(name, _SELLERS.get(provider, provider), base_url)
    # Nothing in a request says which kind an Azure deployment is. Bedrock's regional names are listed.
    regional = seller == "azure" or (provider == "vertex" and vertex_location() != "global")
    return Pricing(name, seller, surcharge=REGIONAL if regional else 1.0)


@lru_cache(maxsize=64)
def _seller(name: str, provider: str, base_url: str | None) -> str | None:
    """By the service at `base_url`, else by the provider: an unknown server may be a proxy for it."""
    from genai_prices import Usage, calc_price

    probe = Usage(input_tokens=1000, output_tokens=1000)
    found = None
    with suppress(LookupError):
        found = calc_price(probe, name, provider_api_url=base_url) if base_url else None
    with suppress(LookupError):
        found = found or (calc_price(probe, name, provider_id=provider) if provider else None)
    # The list also holds models with no price at all, which must not pass for free ones.
    return found.provider.id if found and found.total_price else None


def model_pricing(spec: Spec, model: str, base_url: str | None) -> Pricing:
    listed = listed_pricing(model, base_url)
    # Among several models, declared prices are for those that lack their own: $0 for a local model must
    # not make a paid one free.
    stages = (stage for stage in spec.all_stages if "model" in stage.info.keys)
    several = len({name for stage in stages for name in stage.models or [""]}) > 1
    if spec.cost_cap.prices and not (several and listed.known):
        return Pricing(declared=spec.cost_cap.prices)
    return listed


def pricing(spec: Spec, stage: Stage) -> Pricing:
    """Of the stage's dearest model."""
    each = [model_pricing(spec, model, stage.base_url) for model in stage.models or [""]]
    return max(each, key=_typical) if len(each) > 1 else each[0]
