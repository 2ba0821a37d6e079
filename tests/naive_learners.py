"""The textbook's learners, slow and obvious. Each yields `(state, action, new value)`."""

from collections import Counter, defaultdict

import numpy as np

import bellmark as bm

ALPHA, EPSILON, DISCOUNT = 0.3, 0.25, 0.9


def actions(state):
    return tuple("abc"[: 1 + state % 3])


def recorded_simulator(ends=True, **settings):
    """A small random simulator, and the list of episodes that it has been played for."""
    episodes = []

    def reset(rng):
        episodes.append([])
        return int(rng.integers(6))

    def step(state, action, rng):
        next_state = (state + "abc".index(action) + int(rng.integers(3))) % 6
        reward, ended = rng.normal(state / 3 - 0.5), ends and rng.random() < 0.12
        episodes[-1].append((state, action, reward, next_state, ended))
        return next_state, reward, ended

    return bm.from_simulator(reset, step, actions, **settings or {"discount": DISCOUNT}), episodes


def best(q, state, taken=None):
    return max(q[state, action] for action in actions(state))


def chosen(q, state, taken):
    return q[state, taken]


def expected(q, state, taken=None):
    mean = np.mean([q[state, action] for action in actions(state)])
    return (1 - EPSILON) * best(q, state) + EPSILON * mean


def with_next_actions(episode):
    return zip(episode, [row[1] for row in episode[1:]] + [None], strict=True)


def n_step(episodes, outlook, n):
    q = defaultdict(float)

    def update(waiting, future):
        for _, _, reward in reversed(waiting):
            future = reward + DISCOUNT * future
        pair = waiting.pop(0)[:2]
        q[pair] += ALPHA * (future - q[pair])
        return *pair, q[pair]

    for episode in episodes:
        waiting = []
        for (state, action, reward, next_state, ended), taken in with_next_actions(episode):
            if outlook is best and q[state, action] < (future := best(q, state)):
                while waiting:
                    yield update(waiting, future)
            waiting.append((state, action, reward))
            future = 0 if ended else outlook(q, next_state, taken)
            while len(waiting) == n or (waiting and taken is None):
                yield update(waiting, future)


def traced(episodes, outlook, lam):
    q = defaultdict(float)
    for episode in episodes:
        traces = {}
        for (state, action, reward, next_state, ended), taken in with_next_actions(episode):
            if outlook is best and q[state, action] < best(q, state):
                traces = {}
            future = 0 if ended else outlook(q, next_state, taken)
            error = reward + DISCOUNT * future - q[state, action]
            traces.pop((state, action), None)
            for pair, eligibility in [((state, action), 1), *traces.items()]:
                q[pair] += ALPHA * eligibility * error
                yield *pair, q[pair]
            traces = {**traces, (state, action): 1}
            traces = {
                p: e * DISCOUNT * lam for p, e in traces.items() if e * DISCOUNT * lam >= 1e-6
            }


def monte_carlo(episodes, first_visit):
    q = defaultdict(float)
    for episode in episodes:
        pairs, total = [row[:2] for row in episode], 0
        for time in reversed(range(len(episode))):
            total = episode[time][2] + DISCOUNT * total
            if not first_visit or pairs[time] not in pairs[:time]:
                q[pairs[time]] += ALPHA * (total - q[pairs[time]])
                yield *pairs[time], q[pairs[time]]


def without_actions(episodes):
    """State values are action values where every state has the one action "a"."""
    return [[(3 * s, "a", r, 3 * after, end) for s, _, r, after, end in e] for e in episodes]


def double_q(episodes, trace):
    """The coin and any tie are read from `trace`."""
    tables = {"Q1": defaultdict(float), "Q2": defaultdict(float)}
    rows = (row for episode in episodes for row in episode)
    for (state, action, reward, next_state, ended), seen in zip(rows, trace, strict=True):
        own, other = tables[seen.name], tables["Q2" if seen.name == "Q1" else "Q1"]
        picks = [a for a in actions(next_state) if own[next_state, a] == best(own, next_state)]
        future = min((other[next_state, a] for a in picks), key=lambda v: abs(v - seen.next_value))
        own[state, action] += ALPHA * (
            reward + DISCOUNT * future * (not ended) - own[state, action]
        )
        yield state, action, own[state, action]


def r_learning(episodes, beta):
    q, gain = defaultdict(float), 0
    for state, action, reward, next_state, _ in episodes[0]:
        gain += beta * (reward - gain + best(q, next_state) - q[state, action])
        q[state, action] += ALPHA * (reward - gain + best(q, next_state) - q[state, action])
        yield state, action, q[state, action]


def dyna(episodes, trace, prioritized):
    """Which pairs are planned on, and which outcome is drawn, are read from `trace`."""
    q, outcomes, by_step = defaultdict(float), defaultdict(lambda: defaultdict(list)), Counter()
    rows = [row for episode in episodes for row in episode]
    for seen in trace:
        state, action, reward, next_state, ended = rows[seen.step - 1]
        by_step[seen.step] += 1
        if by_step[seen.step] == 1:
            outcomes[state, action][None if ended else next_state].append(reward)
        else:
            state, action = seen.state, seen.action
        known = outcomes[state, action]
        future = {after: 0 if after is None else DISCOUNT * best(q, after) for after in known}
        targets = [np.mean(rewards) + future[after] for after, rewards in known.items()]
        if prioritized:
            target = np.average(targets, weights=[len(each) for each in known.values()])
        elif by_step[seen.step] == 1:
            target = reward + future[None if ended else next_state]
        else:
            target = min(
                targets, key=lambda t: abs(t - seen.reward - seen.discount * seen.next_value)
            )
        q[state, action] += ALPHA * (target - q[state, action])
        yield state, action, q[state, action]
