import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sigsift.errors import InputError
from sigsift.expressions.expression import Language
from sigsift.expressions.formula import Scope
from sigsift.tables.arrow_tables import ParquetTable

NAN = np.nan


@pytest.fixture(scope="module")
def evaluate(tmp_path_factory):
    path = tmp_path_factory.mktemp("expressions") / "events.parquet"
    columns = {
        "x": [1.0, -4.0, NAN],
        "n": np.uint8([200, 0, 3]),
        "mass (GeV)": [1, 2, 3],
        "jet.pt": [[50.0, 20.0], [], [35.0]],
        "eta": [[1.0, -3.0], [], [2.0]],
        "match": [[-1, 1], [0], [-1]],
    }
    pq.write_table(pa.table(columns), path)
    table = ParquetTable(path)

    def evaluate(text):
        expression = Language(table).bind(text)
        chunk = next(table.chunks(dict.fromkeys([*expression.columns, "x"], "number")))
        return expression(Scope(chunk.columns, chunk.size))

    return evaluate


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["TMath::Sqrt(TMath::Abs(x))", "np.sqrt(abs(x))"], [1, 2, NAN]),
        (["-x^2", "-x**2", "-pow(x, 2.f)"], [-1, -16, NAN]),
        (["x > 0 && n > 1", "(x > 0) & (n > 1)", "0 < x < 2", "x > 0 and n"], [1, 0, 0]),
        (["x > 0 || !n", "(x > 0) | ~(n > 0)", "x != 7"], [1, 1, 0]),
        (["n + n", "2 * N", "n << 1"], [400, 0, 6]),
        (["n / 2"], [100, 0, 1.5]),
        (["(n > 0) + (n > 5)"], [2, 0, 1]),
        (["(n & 2) != 0", "isnan(x)"], [0, 0, 1]),
        (["mass (GeV)", "`mass (GeV)` * 1e0"], [1, 2, 3]),
        (["TMath::Pi()", "np.pi"], [np.pi] * 3),
        (["jet.pt[0]", "jet.pt[:, 0]", "max(jet.pt)", "jet.pt[argmax(eta)]"], [50, NAN, 35]),
        (["Max$(jet.pt)", "alt(max(jet.pt), 0)", "MaxIf$(jet.pt, eta > 0)"], [50, 0, 35]),
        (["jet.pt[-1]", "ak.min(jet.pt, axis=1)"], [20, NAN, 35]),
        (["Alt$(jet.pt[1], 0)", "sum(jet.pt[1:])", "sum(jet.pt[abs(eta) > 2.5])"], [20, 0, 0]),
        (["Length$(eta)", "Sum$(jet.pt > 10 && eta < 9)"], [2, 0, 1]),
        (["any(jet.pt > 40)", "jet.pt[1] > 0"], [1, 0, 0]),
        (["sum(jet.pt * n)", "sum(where(jet.pt > 0, jet.pt * n, 0))"], [14_000, 0, 105]),
        (["jet.pt[match[0]]", "jet.pt[n - 4]"], [NAN] * 3),
        (["jet.pt[match][1]", "jet.pt[match[1]]"], [20, NAN, NAN]),
        (["n & ~8", "n & ~(1 << 3)"], [192, 0, 3]),
        (["2 == (n & 2)", "(n & 2) == 2"], [0, 0, 1]),
        (["+".join(["x"] * 200)], [200, -800, NAN]),
    ],
    ids=lambda value: str(value[0])[:30],
)
def test_root_and_numpy_styles_agree(texts, expected, evaluate):
    for text in texts:
        np.testing.assert_allclose(evaluate(text), expected, err_msg=text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("etta[0]", "Did you mean 'eta'"),
        ("sqr(x)", "Did you mean 'sqrt'"),
        ("sqrt(x, n)", "takes 1"),
        ("eta", "several values"),
        ("x[0]", "only a column with a list"),
        ("x > 0 & n > 1", "needs brackets"),
        ("n & x > 1", "needs brackets"),
        ("eta[match > 5]", "another length"),
        ("x +", "valid expression"),
        ("x" + " " * 2000, "limit of 2,000"),
        ("-" * 60 + "x", "limit of 50"),
        ("(" * 500 + "x" + ")" * 500, "limit of 50"),
        *((t, None) for t in ("x.__class__", "(x).real", "lambda: 1", "[x for x in n]", "'x'")),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_expressions_are_refused(text, message, evaluate):
    with pytest.raises(InputError, match=message):
        evaluate(text)


@pytest.mark.parametrize("form", ["open({!r}, 'w')", "np.save({!r}, x)", "x.tofile({!r})"])
def test_no_unlisted_function_runs(form, evaluate, tmp_path):
    with pytest.raises(InputError):
        evaluate(form.format(str(tmp_path / "written")))
    assert not list(tmp_path.iterdir())


def combined(parts):
    forms = [
        "({} + {})",
        "({} > {})",
        "({} && {})",
        "({} & {})",
        "{}[{}]",
        "max({}, {})",
        "sum({})",
    ]
    return st.builds(str.format, st.sampled_from(forms), parts, parts)


@given(st.recursive(st.sampled_from(["x", "n", "eta", "0", "1.5"]), combined, max_leaves=6))
def test_any_expression_gives_a_number_an_event_or_an_input_error(evaluate, text):
    try:
        assert evaluate(text).shape == (3,)
    except InputError as error:
        assert "The expression" in str(error)
