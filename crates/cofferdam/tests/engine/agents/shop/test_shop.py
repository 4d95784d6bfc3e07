"""It passes only on stores that nobody else has used."""

from pathlib import Path

from shop import app


def test_the_first_order():
    item = Path.cwd().name
    assert app.test_client().post(f"/orders/{item}").json == {"orders": [item], "visits": 1}
