"""The catalogue of encoders, from which `sublang init` chooses."""

from pathlib import Path

from sublang.config.typed_yaml import Section, read_yaml
from sublang.errors import SublangError, suggest

CATALOGUE = Path(__file__).parents[1] / "domains" / "encoders.yaml"
GENERAL = "general"


class Listed(Section):
    name: str
    revision: str | None = None
    domains: list[str]
    small: bool = False  # the student, and the model for a short time on a CPU
    gpu_only: bool = False  # slower than its rivals, and a run's time is planned for a race's slowest entrant
    parameters: int
    max_length: int
    cased: bool
    licence: str
    score: str | None = None  # as published
    source: str

    @property
    def pinned(self) -> str:
        return f"{self.name}@{self.revision}" if self.revision else self.name


class _Catalogue(Section):
    encoders: list[Listed]


def listed_encoders() -> list[Listed]:
    return read_yaml(CATALOGUE).check(_Catalogue).encoders


def small_encoder() -> str:
    return next(encoder.pinned for encoder in listed_encoders() if encoder.small)


def large_encoders(domain: str | None, has_gpu: bool = True) -> list[str]:
    """The domain's encoders and then the general ones. With no domain, the first of each comes before the rest."""
    by_domain: dict[str, list[str]] = {}
    for encoder in listed_encoders():
        if encoder.small or (encoder.gpu_only and not has_gpu):
            continue
        for name in encoder.domains:
            by_domain.setdefault(name, []).append(encoder.pinned)
    if domain is None:
        preferred = [by_domain[GENERAL][0], *(names[0] for names in by_domain.values())]
    elif domain in by_domain:
        preferred = by_domain[domain]
    else:
        raise SublangError(f'--domain: no encoder is listed for "{domain}". {suggest(domain, by_domain)}')
    return list(dict.fromkeys([*preferred, *by_domain[GENERAL]]))
