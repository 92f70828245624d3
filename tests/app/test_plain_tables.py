"""Two jobs as a new user would try them, from a table as a spreadsheet saves it, against simulated truth."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from tests.logs import LEVELS, w1


def upload_then_mend(api, file, spec, *complaints):
    """Follows each message's remedy, without uploading again."""
    dataset = api.upload("datasets", spec, file).json()
    for remedy in complaints:
        assert all(field in dataset["error"]["detail"] for field in remedy), dataset["error"]
        spec = spec | remedy
        dataset = api.json("POST", f"/v1/datasets/{dataset['id']}/reread?wait=60", json=spec)
    assert dataset["status"] == "ready", dataset["error"]
    return dataset


def stays(patients, choose, rng):
    """Fluids help below a pressure of 70 and pressors above it. Lactate is often not measured."""
    pressure, who, hours, visits = rng.uniform(55, 85, patients), np.arange(patients), np.zeros(patients), []
    while len(who):
        treatment = choose(pressure)
        lactate = np.where(
            rng.random(len(who)) < 0.4, np.nan, (100 - pressure) / 10 + rng.normal(size=len(who))
        )
        helps = (treatment == "fluids") == (pressure < 70)
        following = (
            pressure + np.where(treatment == "none", -1, np.where(helps, 3, -2)) + rng.normal(0, 8, len(who))
        )
        survived = np.where(following > 90, 1, np.where(following < 50, 0, np.nan))
        visits.append(
            pl.DataFrame(
                {
                    "Patient": who,
                    "hours": hours,
                    "Pressure": pressure.round(1),
                    "Lactate": lactate.round(1),
                    "Treatment": treatment,
                    "Survived": survived,
                }
            )
        )
        stay = np.isnan(survived)
        who, pressure, hours = who[stay], following[stay], (hours + rng.uniform(2, 7, len(hours)))[stay]
    return pl.concat(visits).fill_nan(None)


def test_intensive_care(api):
    rng = np.random.default_rng(0)
    table = stays(3_000, lambda pressure: rng.choice(["none", "fluids", "pressors"], len(pressure)), rng)
    seen = (
        pl.lit(datetime(2024, 3, 20)) + pl.duration(minutes=(pl.col("hours") * 60).cast(int))
    ).dt.strftime("%d.%m.%Y %H:%M")
    file = table.with_columns(Seen=seen).drop("hours").write_csv(separator=";", decimal_comma=True).encode()
    columns = {
        "episode": "patient",
        "step": "seen",
        "state": ["pressure", "lactate"],
        "action": "treatment",
        "reward": "survived",
    }
    dataset = upload_then_mend(
        api,
        file,
        {"columns": columns},
        {"episode_end": "terminated"},
        {"missing_state": "keep"},
        {"missing_reward": 0},
    )
    policy = {
        "kind": "rules",
        "rules": [{"when": {"pressure": {"<": 70}}, "action": "fluids"}],
        "default": {"action": "pressors"},
    }

    job = api.evaluate(dataset["id"], policy, gamma=1)

    survival = stays(50_000, lambda pressure: np.where(pressure < 70, "fluids", "pressors"), rng)[
        "Survived"
    ].mean()
    (item,) = api.query(job, cdf=[0], parameters=True)
    assert abs(survival - table["Survived"].mean()) > 0.2
    assert (item["mean"], item["cdf"][0]) == pytest.approx((survival, 1 - survival), abs=0.04)
    assert item["parameters"]["atoms"] == [0, 1]
    assert dataset["summary"]["filled_in"] == {"rewards": len(table) - 3_000}
    assert api.query(job, states=[{"pressure": 60, "lactate": None}])[0]["mean"] < item["mean"]


def day_in_the_warehouse(stock, order, rng):
    left = stock + order - rng.poisson(40, len(stock))
    return left.clip(0), 2.0 * order + 0.5 * left.clip(0) + 6 * (-left).clip(0)


def test_a_warehouse(api):
    rng, stock, days = np.random.default_rng(0), np.full(40, 50), []
    for day in range(365):
        order = (rng.integers(50, 130, len(stock)) - stock).clip(0)
        following, cost = day_in_the_warehouse(stock, order, rng)
        when = (date(2023, 1, 1) + timedelta(day)).strftime("%m/%d/%Y")
        days.append(
            pl.DataFrame(
                {
                    "Date": when,
                    "Store": [f"S{n}" for n in range(40)],
                    "Stock": stock,
                    "Order": order,
                    "Cost": cost,
                }
            )
        )
        stock = following
    spec = {"columns": {"episode": "store", "state": "stock", "action": "order"}}
    dataset = upload_then_mend(
        api,
        pl.concat(days).write_csv().encode(),
        spec,
        {"episode_end": "truncated"},
        {"action_type": "continuous"},
    )
    policy = {
        "kind": "rules",
        "default": {"formula": {"weights": {"stock": -1}, "bias": 100, "clip": [0, None]}},
    }

    job = api.evaluate(dataset["id"], policy, gamma=0.9)

    stock, costs = np.full(50_000, 50), 0
    for day in range(100):
        stock, cost = day_in_the_warehouse(stock, 100 - stock, rng)
        costs += 0.9**day * cost
    (item,) = api.query(job, states=[50], quantiles=LEVELS.tolist())
    assert w1([item], np.quantile(costs, LEVELS)) < 0.25 * costs.std()
    assert item["cvar"][0] == pytest.approx(np.sort(costs)[-2_500:].mean(), abs=0.3 * costs.std())
