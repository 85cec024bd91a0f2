from tlrr_jax.evaluation.table import Table


def test_tables_keep_users_text_as_text():
    rows = [["[a](b) <i>*x*|\ny", r"\input{x} 5% a_b"], ["1.0 [0.5, 2.0]", ""]]
    table = Table(["a", "b"], rows, notes=[])
    assert r"[a\](b) \<i\>\*x\*\| y" in table.as_markdown("")
    assert "1.0 [0.5, 2.0]" in table.as_markdown("")
