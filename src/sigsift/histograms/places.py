"""Which events a channel holds: those of a region, of a category, and of some split values."""

from dataclasses import dataclass

from sigsift.analysis.eras import ERA
from sigsift.analysis.samples import SIGNAL_REGION
from sigsift.storage.objects import storable


@storable("Place")
@dataclass(frozen=True)
class Place:
    """`split` pairs each expression of `fit.split` with its value in this channel."""

    region: str = SIGNAL_REGION
    category: str | None = None
    split: tuple[tuple[str, str], ...] = ()

    @property
    def base(self) -> str:
        """The name that the channel would have without `split`."""
        return self.category or self.region

    @property
    def name(self) -> str:
        """The channel's name, such as "top_control, era=2016, flavour=11"."""
        return ", ".join([self.base, *(f"{text}={value}" for text, value in self.split)])

    @property
    def era(self) -> str | None:
        """The one era that it holds, if the fit is split by era."""
        return dict(self.split).get(ERA)

    @property
    def in_all_eras(self) -> "Place":
        """The channel that it would be part of, if the fit weren't split by era."""
        split = tuple(pair for pair in self.split if pair[0] != ERA)
        return Place(self.region, self.category, split)
