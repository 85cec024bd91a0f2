from tlrr_jax.evaluation.table import Table


def test_tables_keep_users_text_as_text():
    rows = [["[a](b) <i>*x*|\ny", r"\input{x} 5% a_b"], ["1.0 [0.5, 2.0]", ""]]
    table = Table(["a", "b"], rows, notes=[])
    assert r"[a\](b) \<i\>\*x\*\| y" in table.as_markdown("")
    assert "1.0 [0.5, 2.0]" in table.as_markdown("")
    latex = table.as_latex("#1")
    assert r"\textbackslash{}input\{x\} 5\% a\_b \\" in latex
    assert "\n{}[a]" in latex and r"\caption{\#1}" in latex
