"""`bellmark play`."""

from pathlib import Path

import bellmark as bm
from bellmark.base.errors import check_count, check_number
from bellmark.cli import files
from bellmark.cli.emit import check_path, console, input_paths
from bellmark.cli.flags import AS_GIVEN, More, PolicyName, Problem, Source, Whole
from bellmark.cli.messages import say
from bellmark.cli.methods import learner_named
from bellmark.cli.problems import open_policy, open_problem
from bellmark.cli.saved_code import claim_code
from bellmark.cli.settings import Flags

_PRACTICE_GAMES = 500


def play(
    problem: Problem,
    /,
    *,
    policy: PolicyName | None = None,
    gif: Path | None = None,
    steps: Whole = 500,
    fps: float = 6.0,
    seed: Whole = 0,
    json: bool = False,
    source: Source = AS_GIVEN,
    **more: More,
) -> None:
    """Watch a policy act on a map or in the ghost maze.

    With no --policy it is a saved result's own, the best for a map, or one learned on the spot.

    Args:
        gif: Write the episode to this file, and show nothing.
        steps: Stop after this many steps. By default 500.
        fps: Steps a second. By default 6.
        seed: Fixes the episode.
        json: Print the episode as one JSON object, and show nothing.
    """
    from bellmark.output import animation
    from bellmark.output.files import as_json

    check_number("--fps", fps, 0.1, 1000)
    check_count("--steps", steps, 1, animation.MAX_FRAMES)
    if gif is not None:
        check_path("--gif", gif, (".gif",), input_paths(problem, policy))
    code = claim_code(policy or problem, flags := Flags(more))
    opened = open_problem(problem, source, flags)
    animation.check_playable(opened, None if gif or json else console().width)
    if policy is None and files.holds_policy(problem):
        policy = problem
    if policy is not None or isinstance(opened, bm.MDP):
        followed = open_policy(policy or "best", opened, source, code)
    else:
        say(f"Learning from {_PRACTICE_GAMES:,} games first. Give --policy to skip that.")
        learner = learner_named("q-learning", Flags({})).made_for(opened)
        followed = bm.learn(opened, learner, episodes=_PRACTICE_GAMES).policy
    episode = animation.play(opened, followed, steps, seed)
    if gif is not None:
        animation.write_gif(animation.stage_for(opened, followed), episode, gif, fps)
        say(f"Wrote {gif}: {episode.frames[-1].caption}.")
    if json:
        states = [frame.state for frame in episode.frames]
        facts = {"steps": episode.steps, "score": episode.score, "ending": episode.ending}
        print(as_json.dumps(facts | {"states": states}))
    elif gif is None:
        animation.watch(animation.stage_for(opened, followed), episode, console(), fps)
