"""The results of a fit in words, the most important first."""

from collections.abc import Iterator

from sigsift.assessment.fit_result import Entry


def fit_sentences(fits: dict[str, Entry]) -> Iterator[str]:
    """Say the results of `Metrics.fit`. An observed one comes before what was expected."""
    for name, fit in fits.items():
        whose = f" for {name}" if len(fits) > 1 else ""
        for kind in ("observed", "injected"):
            if seen := fit.get(kind):
                yield from _of_data(f"{kind.capitalize()}{whose}", seen)
        yield from _expected(f"Fit of {name}" if len(fits) > 1 else "Fit", fit)


def _of_data(title: str, seen: Entry) -> Iterator[str]:
    median = seen["limit_band"] and seen["limit_band"][2]
    whose = f" for {next(iter(seen['strengths']))}" if seen.get("strengths") else ""
    yield (
        f"{title}: a strength of {_with_interval(seen['mu'], seen['mu_interval'])}{whose}, "
        f"a significance of {_number(seen['significance'])}σ, and a 95% CL upper limit of "
        f"{_number(seen['limit'])}.{_on_toys(seen)}"
    )
    goodness = (
        "" if seen["goodness"] is None else f" The goodness of fit is p = {seen['goodness']:.2g}."
    )
    yield (
        f"The expected limit to quote beside that is {_number(median)}, with the background as it "
        f"is fitted to these data.{goodness}"
    )
    if seen.get("strengths"):
        yield f"{title} strengths, fitted together: {_strengths(seen['strengths'])}."
    if apart := seen.get("channel_strengths"):
        yield (
            f"With a strength for each: {_strengths(apart)}. They agree with a common one at "
            f"p = {seen['compatibility']:.2g}."
        )


def _expected(title: str, fit: Entry) -> Iterator[str]:
    strengths = fit.get("strengths")
    summed = f", for the sum of {', '.join(fit['signals'])}" if len(fit["signals"]) > 1 else ""
    if strengths:
        summed = f", for {next(iter(strengths))} with the other strengths free"
    bins = sum(len(edges) - 1 for edges in fit["edges"].values())
    yield (
        f"{title} in {bins} bin{'' if bins == 1 else 's'}{summed}: expected significance "
        f"{_number(fit['significance'])}, and an error of {_number(fit['mu_error'])} on a "
        "signal strength of 1."
    )
    if band := fit["limit_band"]:
        edges = ["infinity" if limit is None else f"{limit:.3g}" for limit in band]
        when = ", as before unblinding" if fit.get("observed") else ""
        yield (
            f"Expected 95% CLs limit on the strength{when}: {edges[2]} (68%: {edges[1]} to {edges[3]}; "
            f"95%: {edges[0]} to {edges[4]}).{_on_toys(fit)}"
        )
    if strengths:
        yield f"Expected strengths, fitted together: {_strengths(strengths)}."


def _strengths(strengths: Entry) -> str:
    return "; ".join(
        f"{name} {_with_interval(strength['value'], strength['interval'])}"
        for name, strength in strengths.items()
    )


def _with_interval(value: float, interval: list[float | None] | None) -> str:
    low, high = interval or (None, None)
    return f"{value:.3g} (68%: {_number(low)} to {_number(high)})"


def _on_toys(results: Entry) -> str:
    if results["method"] != "toys":
        return ""
    errors = {name: results["toy_errors"].get(name) for name in ("significance", "limit")}
    sizes = [f"{error:.2g} on the {name}" for name, error in errors.items() if error]
    if not sizes:
        return " These results are sums over all outcomes, and not asymptotic."
    return f" These results come from toys, which leave an error of {' and '.join(sizes)}."


def _number(value: float | None) -> str:
    return "unknown" if value is None else f"{value:.3g}"
