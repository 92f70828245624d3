"""Shows what a policy does, before any job."""

from typing import Any

import numpy as np

from fde.logs.labels import decode_actions, decode_rows, encode_states
from fde.logs.transitions import Transitions
from fde.policies.policy import Policy
from fde.specs.policy import Choice, PolicySpec, Preview

SHOWN_ROWS = 20


def preview(spec: PolicySpec, file: bytes | None, log: Transitions, states: list[Any] | None) -> Preview:
    policy, summary = Policy.for_log(spec, file, log), log.summary
    if states is None:
        rows = log.sample_rows(SHOWN_ROWS)
        states = decode_rows(summary.state_space.columns, log.observations[rows])
        choices, logged = (
            policy.at_observations(log, rows),
            decode_actions(summary.action_space, log.actions[rows]),
        )
    else:
        choices, logged = policy.at_states(encode_states(summary.state_space, states)), [None] * len(states)
    labels = [*summary.action_space.labels, None] if log.is_discrete else None
    items = []
    for state, choice, logged_action in zip(states, choices, logged, strict=True):
        item = Choice(state=state, action=None, logged_action=logged_action)
        if np.isnan(choice).any():
            pass
        elif labels:
            item.action, item.probabilities = labels[choice.argmax()], choice.tolist()
        else:
            item.action = policy.draw(choice, np.zeros(1)).mean(0).squeeze().tolist()
        items.append(item)
    return Preview(binding=policy.describe(log), actions=labels, items=items)
