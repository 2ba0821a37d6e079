import pytest

jax = pytest.importorskip("jax")


def test_a_damaged_file_is_compiled_and_written_again(tmp_path, monkeypatch):
    from bellmark.learning.neural import fitting

    def doubled():
        leaves, tree = jax.tree.flatten((3.0,))
        compiled = fitting._compiled(lambda shape, x: 2 * x, None, tree, (((), "float32"),))
        return compiled(*leaves)

    monkeypatch.setenv("BELLMARK_CACHE", str(tmp_path))
    doubled()
    (file,) = tmp_path.glob("jax/*cache")
    file.write_bytes(damaged := file.read_bytes()[:-200] + bytes(200))
    assert doubled() == 6
    assert file.read_bytes() != damaged
