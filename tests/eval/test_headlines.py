import pytest

from sublang.eval.table import headlines


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        (["better", "worse"], "b is better than a on 1 of 2 benchmarks and worse on 1."),
        (
            ["worse", "cannot tell"],
            "b is worse than a on 1 of 2 benchmarks and better on 0; on 1, the scores cannot tell.",
        ),
        (["cannot tell"], "These scores cannot tell whether b is better than a."),
    ],
)
def test_a_headline_leads_with_what_was_found(verdicts, expected):
    comparisons = [{"model": "b", "verdict": verdict} for verdict in verdicts]
    assert headlines({"results": [{"model": "a"}, {"model": "b"}], "comparisons": comparisons}) == [expected]
