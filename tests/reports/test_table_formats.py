import html
import re

import pytest
from markdown_it import MarkdownIt

from sb3_ringattractor.reports.table_formats import format_latex, format_markdown
from sb3_ringattractor.reports.tables import Table


def make_table(label):
    return Table("name", "Title", ["Agent", "Mean"], [[label, "2 [1, 3]"]], f"Note\non {label}")


@pytest.mark.parametrize(
    "label", ["a|b", r"a\|b", "<b>x</b>", "*x* _y_ `z`", "![x](y)", "&amp;", "~~x~~", "$x$", "<a@b.c>", "x\\"]
)
def test_markdown_renders_label_as_text(label):
    page = MarkdownIt().enable(["table", "strikethrough"]).render("".join(format_markdown(make_table(label))))
    assert [html.unescape(text) for text in re.findall("<td[^>]*>([^<]*)</td>", page)] == [label, "2 [1, 3]"]
    assert html.unescape(re.search("<p>([^<]*)</p>", page)[1]) == f"Note on {label}"


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("a_b & 5% #1 $x$", r"a\_b \& 5\% \#1 \$x\$"),
        (r"\textbf{x}", r"\textbackslash{}textbf\{x\}"),
        ("[a]", "{}[a]"),
        ("*a", "{}*a"),
        ("--a\n\nb", "-{}-a b"),
        ("ε<1", r"$\varepsilon$\textless{}1"),
    ],
)
def test_latex_escapes_label(label, expected):
    lines = "".join(format_latex(make_table(label))).splitlines()
    assert [line for line in lines if not line.startswith("%")] == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"Agent & Mean \\",
        r"\midrule",
        rf"{expected} & 2 [1, 3] \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
