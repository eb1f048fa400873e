from collections import Counter

import ftfy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sublang.domains.curation.cleaning import clean, steps_of
from sublang.domains.recipe import Clean, load_recipe

EVERYTHING = Clean(
    **{name: True for name, value in Clean() if isinstance(value, bool)}, redact=["email", "phone", "record"]
)


def cleaned(text, **settings):
    return clean(text, steps_of(Clean(**{"encoding": False, **settings})), Counter())


@pytest.mark.parametrize(
    "text",
    [
        "Give 5 µg/kg of IL-2 (p < 0.05, 95% CI 1.2-3.4) to 10⁵ cells with HLA-A*2402 or UGT1A7*3/*3.",
        "See 42 U.S.C. § 1983; 2009 WL 159187, at *2-3; 2003 Del.Super. LEXIS 261, *4. Regulation 904/2010 (*2).",
        "It paid $2,000 a month and a $40,000 bonus, from $5-$10, or US$200 and US$29; R&D and AT&T.",
        "Zocor© was given. The Copyright Act of 1976 protects it. Trial NCT00279110, doi 10.1038/ijo.2015.140.",
        "Countries\n20\nSyria\n21\nTanzania\n\nReferences\nto the Agreement include its schedules.",
        "Both pre-\nand post-operative doses of anti-\nTNF, at +1.5 2.0 and 100-200-300 mg.",
    ],
)
def test_what_carries_meaning_survives_every_step(text):
    assert clean(text, steps_of(EVERYTHING), Counter()) == text


@pytest.mark.parametrize(
    ("step", "text", "expected"),
    [
        (
            "encoding",
            "5 Âµg, SjÃ¶gren, p &lt; 0.05, \ufb01brosis\ufeff\x07\r\nnext",
            "5 µg, Sjögren, p < 0.05, fibrosis\nnext",
        ),
        ("hyphenation", "an infringe-\nment of co\xad\npyright", "an infringement of copyright"),
        ("hyphenation", "a non-\nparty; a follow-\nup, the follow-up", "a non-party; a follow-up, the follow-up"),
        (
            "latex",
            r"50% of $p \le 10^{-3}$ in {\it E. coli}~\cite{a}, 5\%",
            "50% of p ≤ 10^-3 in E. coli, 5%",
        ),
        (
            "latex",
            r"Schr\"odinger's \emph{cat} has $2\msun$, $n$ and $x^{n+1}$",
            r"Schrödinger's cat has 2\msun, n and x^(n+1)",
        ),
        (
            "references",
            "Body.\n\n7. References\nA. 2001.\nB. 2019a.\nAppendix A\nProof.",
            "Body.\n\nAppendix A\nProof.",
        ),
        ("copyright", "It works. Copyright © 2012 A Press, Ltd. All rights reserved.\nNext.", "It works.\nNext."),
        ("page_furniture", "a\n  - 2 -\nPage 3 of 9\nSource: ACME, INC., 8-K/A, 8/3/2012\n▼M1\nb", "a\nb"),
        (
            "star_pagination",
            "To wit: *326 paragraph [*327] two of the stat*328ute",
            "To wit: paragraph two of the statute",
        ),
        ("whitespace", "  a \t b\n \n\n\nc ", "a b\n\nc"),
    ],
)
def test_each_step(step, text, expected):
    assert cleaned(text, **{step: True}) == expected


@given(
    st.lists(st.sampled_from(["naïve", "5 µg", "§ 1983", "it\u2019s", "β-cell", "voilà tout", "dose"]), min_size=1),
    st.sampled_from(["latin-1", "sloppy-windows-1252", "macroman"]),
)
def test_passing_over_unsuspicious_lines_misses_nothing_that_ftfy_repairs(words, encoding):
    text = " ".join(words)
    broken = text.encode().decode(encoding)
    if ftfy.fix_encoding(broken) == text and (encoding != "macroman" or "β" not in text):
        assert cleaned(broken, encoding=True) == text
    assert cleaned(text, encoding=True) == text


def test_a_word_broken_across_a_running_head_is_joined():
    bodies = ["It opens.\nAn\nalleged infringe-", "ment was\nfound.\nSo.", "Then\nmore\nof it.", "The\nvery\nend."]
    text = "\n\f".join(f"ACME v. BETA      {page}\n\n{body}" for page, body in enumerate(bodies, 9))
    expected = "It opens.\nAn\nalleged infringement was\nfound.\nSo.\nThen\nmore\nof it.\nThe\nvery\nend."
    assert cleaned(text, page_furniture=True, hyphenation=True) == expected


def test_a_lone_number_goes_only_if_it_counts_pages():
    page = "word " * 200
    assert (
        cleaned(f"{page}\n\n4\n\n{page}\n\n5\n\n{page}\n\n90\n\n91\n\nx", page_furniture=True)
        == f"{page}\n\n{page}\n\n{page}\n\n90\n\n91\n\nx"
    )


def test_redaction():
    text = "Write to a.b@example.org or call (202) 555-0143, +44 20 7946 0958. MRN: 00123456, SSN 000-12-3456."
    expected = "Write to [EMAIL] or call [PHONE], [PHONE]. MRN: [RECORD], SSN [RECORD]."
    assert cleaned(text, redact=["email", "phone", "record"]) == expected
    assert cleaned(text) == text


def test_domains_differ():
    text, counts = "Carriers of CYP2C19 *2 and $x$. © 2015 The Authors.", Counter()
    found = {
        name: clean(text, steps_of(load_recipe(name).corpus.clean), counts)
        for name in ("medical", "scientific", "legal")
    }
    assert found["medical"] == "Carriers of CYP2C19 *2 and $x$."
    assert found["scientific"] == "Carriers of CYP2C19 *2 and x."
    assert found["legal"].endswith("$x$. © 2015 The Authors.")
    assert counts["copyright_documents"] == 2
