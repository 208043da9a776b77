"""Write a background from collision data out as ordinary samples."""

from collections.abc import Mapping

from sigsift.analysis.samples import Derivation, FromData, Sample, WeightSum, samples_named
from sigsift.errors import suggest


def with_backgrounds_from_data(
    samples: Mapping[str, Sample], weight: str | None
) -> dict[str, Sample]:
    """Return the samples, with each that has `from_data` replaced by its parts.

    There is a part for each sample of collision data, and a negative one for each sample that
    is subtracted. `weight` is the analysis's.
    """
    result: dict[str, Sample] = {}
    for name, sample in samples.items():
        parts = {name: sample}
        if sample.from_data:
            parts = _of_data(name, sample, sample.from_data, samples)
            parts |= _subtracted(name, sample, sample.from_data, samples, weight)
            if taken := [part for part in parts if part != name and part in samples]:
                raise ValueError(f"{name!r} needs the name {taken[0]!r}, so rename that sample")
        result |= parts
    return result


def _of_data(
    name: str, stated: Sample, method: FromData, samples: Mapping[str, Sample]
) -> dict[str, Sample]:
    data = {
        key: sample for key, sample in samples.items() if sample.role == "data" and sample.files
    }
    if not data:
        raise ValueError(f'{name!r} is from_data, but no sample with files has role = "data"')
    eras = [sample.era for sample in data.values()]
    if eras == [None]:
        names = [name]
    elif None not in eras and len(set(eras)) == len(eras):  # one sample of data in each era
        names = [f"{name}_{era}" for era in eras]
    else:
        names = [f"{name}_{data_name}" for data_name in data]
    derived = Derivation(of=name, invert=method.invert, factor=method.factor)
    return {
        part: _part(name, stated, source, derived).changed(weight="1")
        for part, source in zip(names, data.values(), strict=True)
    }


def _subtracted(
    name: str, stated: Sample, method: FromData, samples: Mapping[str, Sample], weight: str | None
) -> dict[str, Sample]:
    backgrounds = {
        key: sample
        for key, sample in samples.items()
        if sample.role == "background" and sample.files
    }
    parts = {}
    for text in method.subtract:
        if not (found := samples_named(text, backgrounds)):
            known = [sample.group or key for key, sample in backgrounds.items()]
            raise ValueError(
                f"{name!r} subtracts {text!r}, which is no simulated background. {suggest(text, known)}"
            )
        for key in found:
            source = samples[key]
            factor = f"-({method.factor})"
            derived = Derivation(of=name, invert=method.invert, factor=factor, subtracts=key)
            part = _part(name, stated, source, derived)
            if source.floating:  # and so it needs a template of its own, to share that factor
                part = part.changed(group=f"{part.group}_minus_{source.group or key}")
            total = source.sum_of_weights
            if isinstance(total, WeightSum) and total.events is True:
                total = total.changed(events=source.weight or weight or "1")
            parts[f"{name}_minus_{key}"] = part.changed(sum_of_weights=total)
    return parts


def _part(name: str, stated: Sample, source: Sample, derived: Derivation) -> Sample:
    """Return the rows of `source` that fail the definition, which the reader inverts for them."""
    selects = filter(None, [derived.invert, source.select, stated.select])
    return source.changed(
        role="background",
        select=" && ".join(f"({select})" for select in selects),
        scale=source.scale * stated.scale,
        label=stated.label,
        train=stated.train,
        group=stated.group or name,
        floating=stated.floating,
        derived=derived,
    )
