import numpy as np
import polars as pl
import pytest
from scipy import stats

import fde
from fde.results import wording
from tests import logs
from tests.logs import UNIFORM


def one_step(**columns):
    return pl.DataFrame({"state": 0, "action": 0, "terminated": True} | columns)


def test_few_returns_are_drawn_as_their_probabilities():
    estimate = fde.evaluate(one_step(reward=[0, 0, 0, 5]), UNIFORM, gamma=1)
    ((stems,), (steps,)) = estimate.plot().data, estimate.plot("cdf").data
    assert (stems.x, stems.y, steps.y) == ((0, 5), pytest.approx((0.75, 0.25)), pytest.approx((0.75, 1)))
    assert fde.evaluate(one_step(reward=[2, 2]), UNIFORM, gamma=1).plot().data[0].y == (1,)


def test_a_lattice_is_drawn_without_a_ripple():
    (density,) = fde.evaluate(one_step(reward=np.arange(200)), UNIFORM, gamma=1).plot().data
    assert density.y == pytest.approx([1 / 200] * len(density.y))


def test_a_gaussian_is_drawn_as_its_density():
    estimate = fde.evaluate(logs.gaussian_walk(500), UNIFORM, gamma=0.5, model={"kind": "linear"})
    found = estimate.at(0.0, 1)
    (density,) = found.plot().data
    assert density.y == pytest.approx(stats.norm.pdf(density.x, found.mean, found.std), rel=0.01)


def test_the_bad_tail_of_a_cost_is_the_upper_one():
    estimate = fde.evaluate(one_step(cost=[0, 0, 0, 8]), UNIFORM, gamma=1)
    assert (estimate.initial.cvar(0.5), estimate.initial.cdf(0), estimate.initial.quantile(0.9)) == (
        4,
        0.75,
        8,
    )
    assert estimate.plot().layout.xaxis.title.text == "Cost"


def test_a_vector_return_shows_each_component(tmp_path):
    log, spec = one_step(gain=[1, 3], harm=[0, 10]), {"columns": {"reward": ["gain", "harm"]}}
    estimate = fde.evaluate(log, UNIFORM, gamma=1, spec=spec)
    assert estimate.frame().filter(figure="mean")["value"].to_list() == [2, 5]
    assert [trace.x for trace in estimate.plot().data] == [(1, 3), (0, 10)]
    assert estimate.at(weights=[1, -1]).mean == pytest.approx(-3)
    with pytest.raises(fde.FdeError, match="weights"):
        estimate.initial.cvar(0.1)
    estimate.save_report(tmp_path / "report.html")
    assert "uniform policy: harm" in (tmp_path / "report.html").read_text()


def test_a_pair_outside_the_log_gives_no_number():
    found = fde.evaluate(logs.geometric_chain(), UNIFORM, gamma=1).at(7)
    assert found.frame()["value"].is_null().all()
    assert "holds nothing like" in repr(found)
    for ask in (lambda: found.mean, lambda: found.cvar(0.1), found.plot):
        with pytest.raises(fde.FdeError, match="holds nothing like"):
            ask()


def test_a_hybrid_is_labelled_wherever_it_is_shown():
    policy = {"kind": "constant", "action": 9}
    estimate = fde.evaluate(logs.geometric_chain(), policy, gamma=0.5, on_unsupported="behavior")
    assert estimate.frame()["hybrid"].all()
    for shown in (repr(estimate), estimate._repr_html_(), estimate.plot().data[0].name):
        assert "always 9 (hybrid)" in shown


def test_a_report_warns_of_totals_that_do_not_compare(tmp_path):
    short, long = (fde.evaluate(logs.geometric_chain(), UNIFORM, gamma=gamma) for gamma in (0.5, 0.9))
    assert "counted 0.5 times as much" in short._repr_html_()
    short.save_report(tmp_path / "report.html", beside=[long])
    report = (tmp_path / "report.html").read_text()
    assert "do not compare" in report
    assert "uniform policy #2" in report


def test_states_that_mix_labels_and_numbers_keep_both():
    log = one_step(site=["a", "b"], level=[1, 2], reward=[1, 2]).drop("state")
    estimate = fde.evaluate(log, UNIFORM, gamma=1, spec={"columns": {"state": ["site", "level"]}})
    assert estimate.risk_table()["state"].to_list() == ['["a", 1]', '["b", 2]']


@pytest.mark.parametrize(
    ("value", "shown"),
    [(0, "0"), (12411.4, "12,411"), (-0.046331, "-0.04633"), (2, "2.000"), (1e-9, "1e-09")],
)
def test_numbers_keep_four_digits(value, shown):
    assert wording.number(value) == shown
