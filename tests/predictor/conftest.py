import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def shop(tmp_path):
    """Mixed columns whose label follows `spend` and `plan`, also saved as shop.csv."""
    random = np.random.default_rng(0)
    spend, plan = random.normal(size=240).round(3), random.choice(["basic", "plus, yearly"], 240)
    frame = pd.DataFrame(
        {
            "ref": [f"{i:05}x" for i in range(240)],
            "spend": spend,
            "plan": plan,
            "since": pd.to_datetime(random.integers(19000, 19900, 240), unit="D").strftime("%Y-%m-%d"),
            "visits": np.where(random.random(240) < 0.1, np.nan, random.integers(0, 9, 240)),
            "tier": np.where(plan == "basic", "NA", np.where(spend > 0, "007", 'gold "é"')),
        }
    )
    frame.to_csv(tmp_path / "shop.csv", index=False)
    return frame


@pytest.fixture
def fit_summary(cli, shop):
    """Fits shop.dgt, and returns what `fit` reported."""
    return cli("fit", "shop.csv", "-o", "shop.dgt", "--method", "dgs", "--C", 10, "--json").records[0]
