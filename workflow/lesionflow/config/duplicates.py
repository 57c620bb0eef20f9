"""The pairs of pictures on which the user overrules the duplicate audit."""

from collections.abc import Callable, Collection, Iterable
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from lesionflow.config.base import Settings


def as_shown(name: str) -> str:
    """A browser shows any run of spaces as one."""
    return " ".join(name.split())


def hospital_of(picture: str) -> str:
    return picture.partition(" ")[0]


def _two_pictures(given: Any) -> Any:
    if isinstance(given, list | tuple) and len(given) == 2:
        names = sorted(as_shown(str(name)) for name in given)
        if all(" " in name for name in names):
            return names
    raise ValueError(
        "write each pair on its own line as `- [hospital image, hospital image]`, as the check "
        "page names them, and put a name in quotes if it holds a comma or a bracket"
    )


Pair = Annotated[tuple[str, str], BeforeValidator(_two_pictures)]
Pairs = Annotated[list[Pair], AfterValidator(lambda pairs: sorted(set(pairs)))]


class Duplicates(Settings):
    different: Pairs = []
    same: Pairs = []

    @model_validator(mode="after")
    def _are_consistent(self) -> Self:
        if both := [pair for pair in self.same if pair in self.different]:
            raise ValueError(f"{' and '.join(both[0])} are both `different` and `same`; remove one")
        return self

    @property
    def pictures(self) -> list[str]:
        return [picture for pair in [*self.different, *self.same] for picture in pair]

    def of_hospitals(
        self, hospitals: Collection[str], how_many: Callable[[Iterable[bool]], bool]
    ) -> Self:
        """The pairs with `any` or with `all` of their pictures in these hospitals."""
        kept = {
            ruling: [pair for pair in pairs if how_many(hospital_of(p) in hospitals for p in pair)]
            for ruling, pairs in self
        }
        return self.model_copy(update=kept)
