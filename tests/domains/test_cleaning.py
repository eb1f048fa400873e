import re
import time
from collections import Counter

import ftfy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sublang.config.recipe import Clean
from sublang.config.recipe_files import load_recipe
from sublang.domains.curation.cleaning import clean, steps_of
from sublang.domains.readers.markup import html_text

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


HEADING = "# Methods {#s2}\n\n"  # marks what follows as pandoc's
FORMULA = r"\begin{document}$$\beta = 10^{-3}$$\end{document}"


def from_markdown(text):
    return cleaned(HEADING + text, markdown=True).removeprefix("Methods").removeprefix("\n\n")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"It binds \[[@B1]\], and folds \[[@B2]-[@B4],[@B9]\].", "It binds, and folds."),
        (r"Both [@B1; @B2] agree \[[@B3]\]--\[[@B5]\].", "Both agree."),
        ("It rose.^[@R1],[@R2]^ It fell[@R3]^--^[@R5] again.[^1]", "It rose. It fell again."),
        ("As shown (Ito et al., [@b1]; Roy, [@b2]) here (see [@b3]).", "As shown (Ito et al.; Roy) here."),
        ('([@b1]; [Figure 1](#F1){ref-type="fig"}) and mice[4](#r4){ref-type="ref"}.', "(Figure 1) and mice."),
        ("[@b1] gave 10[@b2]5 times, as did Ito et al. [@b3].", "gave 10 5 times, as did Ito et al."),
        ("[l]{.smallcaps}-dopa, [a site](http://a.org/x_(y)), `a*b*`", "l-dopa, a site, a*b*"),
        ("<https://a.org/x--y> or <a@b.org>", "https://a.org/x--y or a@b.org"),
        ('![Of *mice*.\\\nSee [Table 2](#T2){ref-type="table"}.](g1){#F1}\n\n![](g2)', "Of mice.\nSee Table 2."),
        ("***Very*** **bold *and*** ~~struck~~", "Very bold and struck"),
        (r"*E. coli*cells, *p*\< 0.05, *k*cat and *lac*Z", "E. coli cells, p < 0.05, kcat and lacZ"),
        ("*t*~*max*~and *Vmax*~obs~", "tmax and Vmaxobs"),
        ("10^5^, Ca^2+^, CO~2~, 10~2~, H~2~3, x~1~~2~, 2^3^4", "10^5, Ca^2+, CO2, 10_2, H_(2)3, x1_2, 2^(3)4"),
        (r"h^-1\ ^(mean), e^a\ b^", "h^-1 (mean), e^(a b)"),
        (r"\[3H\]x, \~5 mg, CYP2C19\*2/\*3, \$5 or \$9, 2\^3\^", "[3H]x, ~5 mg, CYP2C19*2/*3, $5 or $9, 2^3^"),
        ("CYP2C19 *2 and *3 cost $5 or $9 at ~5 mg or ~9 mg", "CYP2C19 *2 and *3 cost $5 or $9 at ~5 mg or ~9 mg"),
        (r"5--10 mg---daily, x \-- y", "5\u201310 mg\u2014daily, x -- y"),
        ("Results {#s3 .unnumbered}\n=======\n\n### Dose\n\nMice\n----", "Results\n\nDose\n\nMice"),
        ("-   One\n\n    1.  Two\n\n> Said\n\n:   Meant\n\n[^1]: Noted", "One\n\n1. Two\n\nSaid\n\nMeant\n\nNoted"),
        ("::: {#T1 .table-wrap}\n  Arm     *n*\n  ------- -----\n  Low dose   12\n:::", "Arm | n\nLow dose | 12"),
        ("+-----+---+---+\n| Arm |   | n |\n+=====+===+===+\n| Low | 1 | 2 |", "Arm | n\nLow | 1 | 2"),
        (
            '<figure id="F1">\n<p><img src="g1" /></p>\n<figcaption>In <em>vivo</em> 10<sup>5</sup> '
            '[<span class="citation" data-cites="B1">1</span>], *p < 0.1*.</figcaption>\n</figure>',
            "In vivo 10^5, *p < 0.1*.",
        ),
        (r"Let $x^{2}\lbrack i\rbrack$ be so.", "Let x^2[ i] be so."),
        (f"If $\\documentclass[12pt]{{minimal}}\n  \\usepackage{{bm}}\n  {FORMULA}$ holds", "If β = 10^-3 holds"),
        (
            r"\\documentclass\[12pt\]{minimal} \\usepackage{bm} \\begin{document}\$\$a\^2\$\$\\end{document} is \*",
            "a^2 is *",
        ),
        # What is left of a formula once its short lines are dropped.
        (f"So:\n\n  {FORMULA}$$\n\nIf $\\documentclass[12pt]{{minimal}}\n\nNext", "So:\n\nβ = 10^-3\n\nIf\n\nNext"),
    ],
)
def test_markdown_becomes_prose(text, expected):
    assert from_markdown(text) == expected


@pytest.mark.parametrize("text", ["So [@pone.0012-Ito1].", "So [@B1; @B2].", '[So](#F1){ref-type="fig"}.', "So. {#s1}"])
def test_any_one_mark_of_pandocs_is_enough(text):
    assert cleaned(text, markdown=True) == "So."


PLAIN = ["CYP2C19 *2", "~5 mg", "a@b.org", "[3H]thymidine", "10^5", "p < 0.05*", "[@0800]", "[@home]", "5--10", "$5"]
PLAIN += ["# of beds", "**Plan**", "[1](2)", "{#1}", "C:\\notes", "<b>", "|", "-----", "\n", "\n\n\n", "   ", "\uffff"]


@given(st.lists(st.sampled_from(PLAIN)), st.sampled_from(["", " "]))
def test_text_without_a_mark_of_pandocs_stays_as_it_is(pieces, separator):
    assert cleaned(separator.join(pieces), markdown=True) == separator.join(pieces)


@given(
    st.lists(
        st.tuples(
            st.sampled_from([("", ""), ("sub", "~"), ("sup", "^")]),
            st.text("12aB*^~[]$<@_\\`", min_size=1, max_size=4),
            st.sampled_from(["3", "x", " 4", ", y"]),
        ),
        min_size=1,
    )
)
def test_markdown_and_html_of_one_sentence_read_alike(pieces):
    markdown = html = "Dose 7"
    for (tag, mark), text, tail in pieces:
        markdown += mark + re.sub(r"[\W_]", r"\\\g<0>", text) + mark + tail
        html += f"<{tag or 'span'}>{text.replace('<', '&lt;')}</{tag or 'span'}>{tail}"
    assert from_markdown(markdown) == html_text(html, Counter())


MARKUP = [*"*~^$`[]()<>{}|\\ \n-", "[@B1]", "[a](", "{#a ", "<sup>", "</p>", "<a b", "\\usepackage", "{document}"]
MARKUP += ["\\\\documentclass", ", ", "> ", "a"]


@given(st.lists(st.sampled_from(MARKUP)))
def test_broken_markdown_leaves_no_placeholder(pieces):
    assert not re.search("[\ufdd0-\ufdef\ufffe\uffff]", from_markdown("".join(pieces)))


@pytest.mark.parametrize("piece", MARKUP)
def test_markup_that_never_closes_takes_linear_time(piece):
    """A search that starts again at each of them would take minutes."""
    start = time.process_time()
    for unit in (piece, piece + "a", piece + " "):
        from_markdown(f"{FORMULA} </p>\n  a {unit * 50_000}.")
    assert time.process_time() - start < 5


def test_only_the_medical_recipes_convert_markdown():
    text = "## Results\n\nIL-2 rose \\[[@B1]\\] in ![](a.gif) *vivo*."
    for name in ("medical", "medical-cpu"):
        assert clean(text, steps_of(load_recipe(name).corpus.clean), Counter()) == "Results\n\nIL-2 rose in vivo."
    assert "[@B1]" in clean(text, steps_of(load_recipe("legal").corpus.clean), Counter())
