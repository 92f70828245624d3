"""Reading tables: the mapping, the order of rows, and where episodes end."""

import numpy as np
import polars as pl
import pytest

from fde.errors import FdeError
from fde.logs.transitions import AT_TIME_LIMIT, NEXT_UNKNOWN, TERMINAL, Transitions
from tests.logs import read

STEP = {"state": 0, "action": 0, "reward": 1}


def test_numbered_columns_sort_by_number():
    log = read({f"obs_{place}": [place, place] for place in (10, 2, 1)} | {"action": 0, "reward": 0})
    assert log.summary.state_space.names == ["obs_1", "obs_2", "obs_10"]


def test_interleaved_episodes_are_put_in_order_and_each_observation_is_held_once():
    rows = {
        "episode": ["b", "a", "b", "a"],
        "t": [1, 1, 0, 0],
        "state": [4, 2, 3, 1],
        "next_state": [5, None, 4, 2],
    }
    log = read(STEP | rows | {"terminated": [False, True, False, False]})
    assert log.observations.ravel().tolist() == [1, 2, 3, 4, 5]
    assert log.next_index.tolist() == [1, TERMINAL, 3, 4]
    assert [log.start_rows(start).tolist() for start in ("first", "latest")] == [[0, 2], [1, 3]]


def test_every_row_at_the_time_limit_is_left_out_whatever_its_outcome():
    rows = {"episode": [0, 0, 1, 1, 2, 3], "terminated": [0, 1, 0, 0, 1, 0]}
    log = read(STEP | rows)
    assert log.next_index.tolist() == [1, AT_TIME_LIMIT, 3, AT_TIME_LIMIT, TERMINAL, NEXT_UNKNOWN]
    assert log.summary.left_out == {"at_the_time_limit": 2, "next_state_unknown": 1}


def test_a_blank_next_state_where_the_records_stop_is_unknown():
    log = read(
        STEP | {"episode": [0, 0, 0, 1, 1], "next_state": [0, 0, None, 0, None]}, episode_end="truncated"
    )
    assert log.next_index.tolist() == [1, 2, AT_TIME_LIMIT, 4, NEXT_UNKNOWN]


def test_a_step_both_terminated_and_truncated_is_terminated():
    log = read(STEP | {"next_state": 0, "terminated": [True, False], "truncated": [True, True]})
    assert log.next_index.tolist() == [TERMINAL, 2]


def test_done_beside_a_time_limit_means_any_ending():
    log = read(STEP | {"next_state": 0, "done": [0, 1, 0, 1], "timeout": [0, 0, 0, 1]})
    assert (log.summary.terminations, log.summary.truncations) == (1, 1)


def test_a_lone_done_at_differing_lengths_is_an_ending():
    assert read(STEP | {"done": [1, 0, 0, 1, 0, 1]}).summary.terminations == 3


def test_a_log_with_neither_episodes_nor_flags_never_ends():
    log = read(STEP | {"state": [1, 2, 3]})
    assert (log.next_index.tolist(), log.summary.episodes) == ([1, 2, NEXT_UNKNOWN], None)


def test_shuffled_transitions_are_not_taken_for_episodes():
    log = read(STEP | {"state": [1, 5, 3, 7], "next_state": [2, 6, 4, 8], "terminated": [0, 1, 0, 0]})
    assert (log.summary.episodes, len(log.start_rows("first"))) == (None, 4)


@pytest.mark.parametrize(
    ("steps", "spec", "links"),
    [
        ([0, 1, 3, 4], {}, [1, NEXT_UNKNOWN, 3]),
        ([0, 1, 3, 4], {"max_gap": 2}, [1, 2, 3]),
        ([0.5, 1.5, 3.2, 9.0], {}, [1, 2, NEXT_UNKNOWN]),
        (["2024-01-30", "2024-01-31", "2024-02-05", "2024-02-06"], {}, [1, NEXT_UNKNOWN, 3]),
        (["30.01.2024", "31.01.2024", "5.2.2024", "06.02.2024"], {"max_gap": "P5D"}, [1, 2, 3]),
        (["1/30/24 8:00 AM", "1/30/24 1:00 PM", "1/30/24 6:00 PM", "2/1/24 0:00"], {}, [1, 2, NEXT_UNKNOWN]),
        (
            ["01/02/2024", "02/02/2024", "03/02/2024", "03/03/2024"],
            {"date_order": "day_first"},
            [1, 2, NEXT_UNKNOWN],
        ),
        (["Nov 2023", "December 2023", "Jan 2024", "Jun 2024"], {}, [1, 2, NEXT_UNKNOWN]),
        (
            [
                "2024-03-31T00:30:00+01:00",
                "2024-03-31T00:30:00Z",
                "2024-03-31T03:30:00+02:00",
                "2024-03-31 09:00",
            ],
            {},
            [1, 2, NEXT_UNKNOWN],
        ),
    ],
)
def test_rows_too_far_apart_are_no_transition(steps, spec, links):
    log = read(STEP | {"step": steps[::-1], "state": [3, 2, 1, 0]}, **spec)
    assert log.observations.ravel().tolist() == [0, 1, 2, 3]
    assert log.next_index[:3].tolist() == links


def test_blanks_are_filled_only_when_asked_and_are_counted():
    rows = {"episode": [0, 0, 0, 1, 1], "state": [1.5, None, 3, None, 4], "reward": [None, None, 1, None, 0]}
    log = read(STEP | rows, episode_end="terminated", missing_reward=0, missing_state="carry_forward")
    np.testing.assert_equal(log.observations.ravel(), [1.5, 1.5, 3, np.nan, 4])
    assert log.summary.filled_in == {"rewards": 3, "states": 1}
    assert log.summary.state_space.columns[0].missing == 1


def test_text_and_boolean_columns_keep_their_labels():
    log = read(
        "kind,vip,action,reward\nnone,TRUE,none,1\nsome,false,all,2\n", columns={"state": ["kind", "vip"]}
    )
    assert log.summary.preview[0] == {
        "row": 2,
        "state": ["none", True],
        "action": "none",
        "reward": 1,
        "next_state": ["some", False],
        "terminated": False,
    }


@pytest.mark.parametrize(
    ("actions", "kind"), [([1.0, 2.0], "discrete"), ([1.0, 2.5], "continuous"), (["a", "b"], "discrete")]
)
def test_the_action_type_follows_from_the_values(actions, kind):
    assert read(STEP | {"action": actions}).summary.action_space.type == kind


@pytest.mark.parametrize(
    ("columns", "spec", "code", "named"),
    [
        ({"state": [0, 1]}, {"columns": {"reward": "profit"}}, "missing_column", "'profit'"),
        ({"reward": [1, np.nan]}, {}, "missing_value", "'reward', row 2.*missing_reward"),
        ({"reward": [1, np.inf]}, {}, "invalid_value", "row 2.*infinite"),
        ({"reward": ["high", "low"]}, {}, "invalid_value", "'high' is not a number"),
        ({"state": [1, None]}, {}, "missing_value", "'state', row 2.*missing_state"),
        ({"state": ["1", "2", "3o"]}, {}, "invalid_value", "row 3: '3o'"),
        ({"state": [[1, 2], [1, 2], [3]]}, {}, "wrong_shape", "row 3"),
        ({"state": [[1, 2], [3, 4]], "next_state": [1, 2]}, {}, "wrong_shape", "'next_state' holds 1"),
        ({"action": [1, None]}, {}, "missing_value", "'action', row 2"),
        ({"action": ["keep", "Keep"]}, {}, "ambiguous_file", "'Keep' and 'keep'"),
        ({"action": list(range(60))}, {}, "ambiguous_file", "action_type"),
        ({"terminated": [0, 2]}, {}, "invalid_value", "'terminated', row 2"),
        ({"episode": [0, 0, 1]}, {}, "ambiguous_file", "episode_end"),
        ({"episode": [0, 0], "terminated": [1, 1]}, {}, "ambiguous_file", "later rows"),
        ({"episode": 0, "step": [0, 1, 1], "terminated": 0}, {}, "ambiguous_file", "repeats this step"),
        ({"done": [0, 1, 0, 1]}, {}, "ambiguous_file", "time limit"),
        ({"done": [1, 0, 1, 0, 1]}, {}, "ambiguous_file", "time limit"),
        ({"step": [0, 5, 10]}, {}, "ambiguous_file", "max_gap"),
        ({"date": ["01/02/2024", "02/02/2024"]}, {}, "ambiguous_file", "date_order"),
        ({"date": ["2024-02-28", "2024-02-30"]}, {}, "invalid_value", "row 2"),
        ({"reward": ["1,234", "5"]}, {}, "ambiguous_file", "decimal"),
        ({"sample_weight": [1, -1]}, {}, "invalid_value", "above zero"),
        ({"state": [0]}, {}, "no_transitions", "next state"),
    ],
)
def test_bad_input_is_refused_with_its_cause(columns, spec, code, named):
    with pytest.raises(FdeError, match=named) as refusal:
        read(pl.DataFrame(STEP | columns, strict=False), **spec)
    assert refusal.value.code == code


def test_a_saved_log_loads_unchanged_and_mapped_into_memory(tmp_path):
    log = read(STEP | {"state": np.float32([0.1, 0.2]), "note": ["a", "b"], "propensity": [0.5, 1]})
    log.save(tmp_path / "log")
    loaded = Transitions.load(tmp_path / "log")
    assert (loaded.summary, loaded.episode) == (log.summary, None)
    assert isinstance(loaded.observations, np.memmap)
    assert loaded.observations.dtype == np.float32
    assert loaded.propensity.tolist() == [0.5, 1]
    assert loaded.extras.collect()["note"].to_list() == ["a", "b"]
