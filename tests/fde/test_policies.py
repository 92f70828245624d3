import numpy as np
import onnx
import onnx.parser
import polars as pl
import pytest

from fde.errors import FdeError
from fde.logs.labels import encode_states
from fde.policies.policy import Policy
from fde.specs.base import parse
from fde.specs.policy import POLICY_SPEC
from tests.logs import ask, fit, gaussian_walk, read

WARD = {
    "age": [30, 60, 80],
    "ward": ["floor", "icu", "icu"],
    "action": ["rest", "drug", "knife"],
    "reward": 0,
}


def bind(spec, states, actions, file=None):
    log = read({"state": states, "action": actions, "reward": np.zeros(len(states)), "next_state": states})
    return Policy.for_log(parse(POLICY_SPEC, spec), file, log)


def on_ward(spec, states, file=None, table=WARD):
    """Probabilities of drug, knife, rest, and anything else."""
    log = read(table, columns={"state": ["age", "ward"]}, missing_state="keep")
    policy = Policy.for_log(parse(POLICY_SPEC, spec), file, log)
    return policy.at_states(encode_states(log.summary.state_space, states))


def model(signature, body):
    text = f'<ir_version: 8, opset_import: ["" : 17]> policy {signature} {{ {body} }}'
    return onnx.parser.parse_model(text)


def test_linear_outputs_follow_their_labels_not_the_logs_order():
    spec = {
        "kind": "linear",
        "inputs": ["Age"],
        "weights": [[0], [0.1]],
        "bias": [0, -5],
        "actions": ["rest", "Drug"],
    }
    assert on_ward(spec | {"output": "q_values", "epsilon": 0.3}, [[70, "icu"]])[0] == pytest.approx(
        [0.8, 0.1, 0.1, 0]
    )
    chance = 1 / (1 + np.exp(-2))
    assert on_ward(spec | {"output": "logits"}, [[70, "icu"]])[0] == pytest.approx([chance, 0, 1 - chance, 0])


def test_epsilon_also_covers_actions_that_only_the_policy_names():
    assert on_ward({"kind": "constant", "action": "pray", "epsilon": 0.4}, [[1, "icu"]])[0] == pytest.approx(
        [0.1, 0.1, 0.1, 0.7]
    )


def test_noise_comes_before_the_clip():
    policy = bind(
        {"kind": "constant", "action": 1.0, "noise_std": 2, "clip": [-9, 1]}, [0.0, 1.0], [0.5, -0.5]
    )
    actions = policy.spread_out(policy.at_states(np.zeros((1, 1))))
    assert (actions == 1).mean() == 0.5
    assert actions.mean() == pytest.approx(1 - 2 / np.sqrt(2 * np.pi), abs=0.02)


def test_uniform_continuous_actions_span_the_logged_range():
    actions = bind({"kind": "uniform"}, [0.0, 1.0], [0.5, 3.5]).at_states(np.zeros((1, 1)))
    assert (actions.mean(), actions.var()) == pytest.approx((2, 9 / 12), rel=1e-3)


def test_a_table_file_may_use_the_logs_own_columns_as_a_spreadsheet_saves_them():
    file = "Ward;Age;Action;Probability\nICU;60,0;drug;0,25\nicu;60;rest;0,75\n"
    choices = on_ward({"kind": "tabular"}, [[60, "icu"], [30, "floor"]], file.encode())
    assert choices[0].tolist() == [0.25, 0, 0.75, 0]
    assert np.isnan(choices[1]).all()


def test_the_first_rule_that_holds_decides():
    rules = [
        {"when": {"age": {"missing": True}}, "action": "knife"},
        {"when": {"ward": "icu", "age": {">=": 60, "<": 80}}, "probabilities": {"drug": 0.5, "rest": 0.5}},
        {"when": {"ward": {"not_in": ["floor"]}}, "action": "drug"},
    ]
    spec, table = (
        {"kind": "rules", "rules": rules, "default": {"action": "rest"}},
        WARD | {"age": [30, None, 80]},
    )
    choices = on_ward(spec, [[None, "icu"], [60, "icu"], [80, "icu"], [60, "floor"]], table=table)
    assert choices[:, :3].tolist() == [[0, 1, 0], [0.5, 0, 0.5], [1, 0, 0], [0, 0, 1]]


def test_a_formula_rounds_and_clips():
    formula = {"weights": {"state": -1}, "bias": 100, "round": 10, "clip": [0, 30]}
    policy = bind({"kind": "rules", "default": {"formula": formula}}, [0, 1, 2, 3], [0, 10, 20, 30])
    assert policy.at_states(np.array([[120], [96], [85], [10]])).argmax(1).tolist() == [0, 0, 2, 3]


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"kind": "linear", "weights": [[1]], "output": "q_values"}, "reads 2 columns"),
        (
            {"kind": "linear", "weights": [[1]] * 3, "inputs": ["age"], "output": "q_values"},
            "which output is which",
        ),
        ({"kind": "linear", "weights": [[1]] * 3, "inputs": ["age"]}, "in output"),
        ({"kind": "linear", "weights": [[1, 1]], "actions": ["drug"], "output": "logits"}, "'ward' is text"),
        (
            {
                "kind": "linear",
                "weights": [[1]],
                "inputs": ["age"],
                "actions": ["drug"],
                "output": "probabilities",
            },
            "sum to 1",
        ),
        ({"kind": "linear", "weights": [[1], [1, 2]]}, "differ in length"),
        ({"kind": "uniform", "noise_std": 1}, "for continuous actions"),
        (
            {"kind": "tabular", "rows": [{"state": [30, "floor"], "action": "rest", "probability": 0.5}]},
            "sum to 0.5",
        ),
        (
            {
                "kind": "rules",
                "rules": [{"when": {"ward": "icy"}, "action": "drug"}],
                "default": {"action": "rest"},
            },
            "'icy'",
        ),
        (
            {
                "kind": "rules",
                "rules": [{"when": {"pulse": 1}, "action": "drug"}],
                "default": {"action": "rest"},
            },
            "'pulse'",
        ),
    ],
)
def test_a_policy_that_does_not_fit_the_log_is_refused(spec, named):
    with pytest.raises(FdeError, match=named):
        on_ward(spec, [[60, "icu"]])


def test_a_model_that_mixes_its_rows_goes_row_by_row():
    centred = model("(float[1,1] x) => (float[1,1] y)", "m = ReduceMean<axes=[0]>(x) \n y = Add(x, m)")
    states = np.array([[1.0], [2.0], [6.0]])
    policy = bind({"kind": "onnx"}, states, states / 4, centred.SerializeToString())
    assert policy.at_states(states).ravel().tolist() == [2, 4, 12]


def test_one_of_several_outputs_must_be_picked():
    file = model(
        "(float[1,1] x) => (float[1,1] value, float[1,1] move)", "value = Abs(x) \n move = Neg(x)"
    ).SerializeToString()
    with pytest.raises(FdeError, match="'value', 'move'"):
        bind({"kind": "onnx"}, [0.5, 1.5], [0.5, 1.5], file)
    assert (
        bind({"kind": "onnx", "output_name": "move"}, [0.5, 1.5], [0.5, 1.5], file).at_states(np.ones((1, 1)))
        == -1
    )


def test_weights_in_another_file_are_refused_even_within_a_branch():
    branch = "g () => (float[1,1] c) { c = Constant<value = float[1,1] {1}>() }"
    nested = model(
        "(float[1,1] x) => (float[1,1] y)",
        f"t = Constant<value = bool {{1}}>() \n y = If<then_branch = {branch}, else_branch = {branch}>(t)",
    )
    tensor = nested.graph.node[1].attribute[0].g.node[0].attribute[0].t
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights.bin")
    with pytest.raises(FdeError, match="external_data=False"):
        bind({"kind": "onnx"}, [0.5, 1.5], [0.5, 1.5], nested.SerializeToString())


@pytest.mark.parametrize(
    ("file", "named"),
    [(b"\x80\x04N.", "pickle"), (b"not a model", "not an ONNX model"), (b"", "does not load")],
)
def test_other_files_are_not_taken_for_models(file, named):
    with pytest.raises(FdeError, match=named):
        bind({"kind": "onnx"}, [0.5, 1.5], [0.5, 1.5], file)


@pytest.mark.parametrize("model", ["tabular", "neural"])
def test_policies_that_stand_in_the_log(model):
    # Action 1 pays 1, and the log takes it a quarter of the time.
    action = (np.random.default_rng(0).random(4_000) < 0.25) * 1
    state = gaussian_walk(4_000)["state"] if model == "neural" else 0
    table = pl.DataFrame(
        {"state": state, "action": action, "reward": action, "plan": 1, "p0": 0.5, "p1": 0.5}
    )
    for policy, rate in [
        ({"kind": "behavior"}, action.mean()),
        ({"kind": "columns", "action": "plan"}, 1),
        ({"kind": "columns", "probabilities": ["p0", "p1"]}, 0.5),
    ]:
        evaluation = fit(table, policy, gamma=0.5)
        assert ask(evaluation, states=[0], actions=[0])[0].mean == pytest.approx(rate, abs=0.05)
        assert evaluation.result.initial.mean == pytest.approx(2 * rate, abs=0.05)
    if model == "neural":
        with pytest.raises(FdeError, match="Name the actions"):
            ask(evaluation, states=[0])
