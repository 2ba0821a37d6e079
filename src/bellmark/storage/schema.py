"""All that a saved file may name, and the fields that it holds of each.

A file knows only tags and fields, so a class may move or change its name: correct its place here.
Any other change also needs a migration, but for a new field whose default suits older files.
"""

import functools
import pkgutil
from typing import Any, NamedTuple


class Saved(NamedTuple):
    """`place` is the class or function that makes the thing, given its `fields` as keywords."""

    place: str
    fields: str


_ACTIVE = "alpha initial exploration epsilon"
_NEURAL = (
    "hidden network inputs action_input dueling alpha epsilon hold worlds fit_every batch "
    "validation max_actions"
)
_EVALUATION = (
    "interval success_rate episodes capped mdp values gains stage_values never_ends trace "
    "measures baseline improvement"
)
_LINEAR = "vector sign available per_state followed stages features ranking"
_INPUTS = "actions available reals codes levels space image"
_REMADE = "objective max_steps final_values name given_names"

SCHEMA = {
    # Problems and policies
    "BinnedLabels": Saved("states.bins:BinnedLabels", "items given_space"),
    "Choices": Saved("model.choices:Choices", "states actions first_pair pair_action offered"),
    "Grid": Saved("model.grid:Grid", "cells directions"),
    "Interval": Saved("base.interval:Interval", "estimate low high"),
    "Labels": Saved("states.labels:Labels", "items given_space"),
    "Layout": Saved("states.layout:Layout", "form children keys shape dtype"),
    "Part": Saved("states.parts:Part", "name kind low high levels"),
    "StateSpace": Saved("states.space:StateSpace", "parts layout"),
    "Log": Saved(
        "model.log:Log",
        "choices pair reward next_state terminated truncated objective given_start propensity "
        "available owner raw amounts",
    ),
    "MDP": Saved(
        "model.mdp:MDP",
        "choices transitions objective start final_values max_steps grid unpruned compiled rates",
    ),
    "StagedMDP": Saved(
        "model.terms.stages:StagedMDP",
        "choices objective start final_values max_steps grid unpruned compiled rates stacked "
        "idle_values",
    ),
    "UnstoredMDP": Saved(
        "sources.dynamics.unstored:UnstoredMDP",
        "choices objective start final_values max_steps grid unpruned compiled rates step chance "
        "recipe",
    ),
    "Recipe": Saved(
        "sources.dynamics.recipe:Recipe",
        "box noise codes worst edges checksums behaviour stuck cancelled ends outcomes entries",
    ),
    "StateBox": Saved("sources.dynamics.box:StateBox", "names levels"),
    "Noise": Saved("sources.dynamics.noise:Noise", "values probabilities"),
    "Objective": Saved(
        "model.objective:Objective", "discount horizon average minimize measures duration"
    ),
    "Policy": Saved("model.policies.policy:Policy", "rule"),
    "RawStates": Saved("model.log:RawStates", "states state next_state"),
    "TablePolicy": Saved("model.policies.table:TablePolicy", "choices table learned scores"),
    "ConstantPolicy": Saved("model.policies.policy:ConstantPolicy", "choice"),
    "FallbackPolicy": Saved("model.policies.policy:FallbackPolicy", "first fallback"),
    "Transitions": Saved(
        "model.transitions:Transitions", "first next_state probability reward terminated measures"
    ),
    # Simulators
    "Simulator": Saved(
        "model.simulator:Simulator",
        "reset step available objective max_steps final_values won name given_names",
    ),
    "ControlProblem": Saved("storage.recipes:control_problem", _REMADE),
    "GhostMaze": Saved("storage.recipes:ghost_maze", f"maze {_REMADE}"),
    "GymSimulator": Saved("sources.gym.simulator:stock_simulator", f"options {_REMADE}"),
    "Maze": Saved("problems.ghost_maze_rules:Maze", "layout chase"),
    "MazeFeatures": Saved("problems.ghost_maze_features:MazeFeatures", "maze"),
    # Planning
    "Evaluation": Saved("planning.evaluation:Evaluation", _EVALUATION),
    "Limit": Saved("planning.limits.limit:Limit", "measure bound at_most"),
    "LimitedSolution": Saved(
        "planning.limits.solution:LimitedSolution",
        "mdp policy values error_bound method gains stage_values trace limits limit_prices",
    ),
    "LinearProgram": Saved("planning.methods:LinearProgram", ""),
    "Lookahead": Saved(
        "planning.analysis.lookahead:Lookahead", "action value action_values depth trace"
    ),
    "ExpectimaxTree": Saved("planning.analysis.tree:ExpectimaxTree", "*"),
    "TreeNode": Saved(
        "planning.analysis.tree:TreeNode", "level state action probability reward value best"
    ),
    "ModifiedPolicyIteration": Saved(
        "planning.methods:ModifiedPolicyIteration", "evaluations max_sweeps"
    ),
    "PolicyIteration": Saved("planning.methods:PolicyIteration", ""),
    "Sensitivity": Saved(
        "planning.analysis.sensitivity:Sensitivity", "low high breakpoints policies"
    ),
    "Solution": Saved(
        "planning.solution:Solution",
        "mdp policy values error_bound method gains stage_values trace",
    ),
    "Sweep": Saved("planning.explain:Sweep", "number values change policy states kind"),
    "Sweeps": Saved("planning.explain:Sweeps", "*"),
    "Tradeoff": Saved(
        "planning.limits.tradeoff:Tradeoff", "measure at_most objective levels values error_bound"
    ),
    "ValueIteration": Saved("planning.methods:ValueIteration", "max_sweeps"),
    # Learners
    "DQN": Saved(
        "learning.neural.dqn:DQN", f"{_NEURAL} memory replays target_every double n prioritized"
    ),
    "DirectEvaluation": Saved(
        "learning.learners.monte_carlo:DirectEvaluation", "alpha initial first_visit"
    ),
    "DoubleQLearning": Saved("learning.learners.double_q:DoubleQLearning", _ACTIVE),
    "DynaQ": Saved("learning.learners.dyna_q:DynaQ", f"{_ACTIVE} planning prioritized"),
    "ExpectedSarsa": Saved(
        "learning.learners.expected_sarsa:ExpectedSarsa", f"{_ACTIVE} n lam features"
    ),
    "ModelBased": Saved("learning.learners.model_based:ModelBased", "optimism planning"),
    "MonteCarlo": Saved("learning.learners.monte_carlo:MonteCarlo", f"{_ACTIVE} first_visit"),
    "PQN": Saved("learning.neural.pqn:PQN", f"{_NEURAL} lam epochs"),
    "QLearning": Saved("learning.learners.q_learning:QLearning", f"{_ACTIVE} n lam features"),
    "RLearning": Saved("learning.learners.r_learning:RLearning", f"{_ACTIVE} beta"),
    "Sarsa": Saved("learning.learners.sarsa:Sarsa", f"{_ACTIVE} n lam features"),
    "TD": Saved("learning.learners.td:TD", "alpha initial n lam features"),
    # Their settings
    "BiasCorrected": Saved("learning.schedules:BiasCorrected", "alpha"),
    "Boltzmann": Saved("learning.exploration.dithering:Boltzmann", "temperature"),
    "Constant": Saved("learning.schedules:Constant", "value"),
    "EpsilonGreedy": Saved("learning.exploration.dithering:EpsilonGreedy", "epsilon"),
    "ExplorationFunction": Saved("learning.exploration.optimism:ExplorationFunction", "k f"),
    "Exponential": Saved("learning.schedules:Exponential", "start decay end per"),
    "InverseVisits": Saved("learning.schedules:InverseVisits", ""),
    "Linear": Saved("learning.schedules:Linear", "start end over per"),
    "Novelty": Saved("learning.exploration.novelty:Novelty", "share"),
    "OptimisticStart": Saved("learning.exploration.optimism:OptimisticStart", "value"),
    "Polynomial": Saved("learning.schedules:Polynomial", "power start end per"),
    "RescaledLinear": Saved("learning.schedules:RescaledLinear", "horizon per"),
    "features.Fourier": Saved("learning.linear.bases:Fourier", "order coupling low high"),
    "features.Polynomial": Saved("learning.linear.bases:Polynomial", "degree low high"),
    "features.Radial": Saved("learning.linear.bases:Radial", "centres width low high"),
    "features.Tiles": Saved("learning.linear.bases:Tiles", "tilings tiles size low high"),
    # Runs
    "Curve": Saved("learning.running.curve:Curve", "problem totals estimates"),
    "Earnings": Saved(
        "learning.running.judging:Earnings", "evaluation chance over_chance progress claim steps"
    ),
    "GapBound": Saved("learning.running.gap_bound:GapBound", "most likely stake worth"),
    "FunctionEstimates": Saved(
        "learning.linear.estimates:FunctionEstimates", f"{_LINEAR} names takes_tuples layout forms"
    ),
    "GreedyPolicy": Saved("learning.linear.estimates:GreedyPolicy", "estimates"),
    "Job": Saved("learning.learner:Job", "seed steps episodes policy explain"),
    "ListedInputs": Saved("learning.neural.inputs:ListedInputs", f"{_INPUTS} rows"),
    "NetworkEstimates": Saved("learning.neural.estimates:NetworkEstimates", "network sign valuer"),
    "NetworkPolicy": Saved(
        "learning.neural.estimates:NetworkPolicy", "inputs shape numbers horizon"
    ),
    "Numbers": Saved("learning.neural.network:Numbers", "weights centre spread scale"),
    "NumericInputs": Saved("learning.neural.inputs:NumericInputs", f"{_INPUTS} ranges"),
    "OwnInputs": Saved("learning.neural.inputs:OwnInputs", f"{_INPUTS} inputs shape layout"),
    "Run": Saved(
        "learning.run:Run",
        "problem learner job estimates curve trace snapshot choice stopped findings",
    ),
    "SetEstimates": Saved("learning.linear.estimates:SetEstimates", f"{_LINEAR} actions space"),
    "Shape": Saved(
        "learning.neural.network:Shape",
        "reals codes levels actions hidden dueling action_input network image copies",
    ),
    "TableEstimates": Saved(
        "learning.estimates:TableEstimates",
        "choices table visits sign per_state followed partial gain from_scratch",
    ),
    "Totals": Saved("learning.learner:Totals", "steps episodes reward finished_reward"),
    "Trace": Saved("learning.explain:Trace", "*"),  # a tuple's items
    "Update": Saved(
        "learning.explain:Update",
        "step name state action stage old alpha eligibility reward discount next_value predicted "
        "new note",
    ),
    # Advice
    "Advice": Saved(
        "offline.advice:Advice",
        "log policy value logged_value improvement cases model importance overlap "
        "measures logged_measures",
    ),
    "AdvisedCases": Saved(
        "offline.report.cases:AdvisedCases",
        "state action advantage evidence visits usual usual_visits stage offered",
    ),
    "Adviser": Saved("offline.regression.effects:Adviser", "practice reward future peers inside"),
    "CodedColumn": Saved("offline.terms.columns:CodedColumn", "points shares groups edges"),
    "Coding": Saved("offline.regression.cases:Coding", "columns parts stages offers_vary"),
    "Design": Saved("offline.terms.search:Design", "terms contrasts feature contrast penalty"),
    "Familiarity": Saved(
        "offline.familiarity:Familiarity", "low high has_blanks levels together points"
    ),
    "OffPolicyEvaluation": Saved(
        "offline.off_policy:OffPolicyEvaluation", f"{_EVALUATION} logged_value"
    ),
    "Practice": Saved("offline.regression.practice:Practice", "terms coefficients least"),
    "Regression": Saved(
        "offline.regression.effects:Regression", "design coefficients covariance noise"
    ),
    "RegressionPolicy": Saved(
        "offline.regression.policy:RegressionPolicy",
        "space known_actions coding adviser familiarity needed changes_anything offers strict",
    ),
    "ModelTerm": Saved("offline.terms.columns:ModelTerm", "kind columns tables"),
    # Rules
    "Branch": Saved("rules.tree:Branch", "test yes no"),
    "Leaf": Saved("rules.tree:Leaf", "level term"),
    "Rule": Saved(
        "rules.rule:Rule",
        "tree state_space labels objective start_value gap against facts gappy substitutes "
        "available values grid measures limits",
    ),
    "Term": Saved("rules.tree:Term", "plus minus"),
    "Test": Saved("rules.tree:Test", "term threshold blank levels"),
    # Studies
    "Failure": Saved("studies.study:Failure", "learner seed message"),
    "FixedPolicy": Saved("studies.fixed:FixedPolicy", "policy"),
    "NoEstimates": Saved("studies.fixed:NoEstimates", "followed"),
    "Rollouts": Saved("planning.analysis.rollouts:Rollouts", f"{_EVALUATION} score step_cap steps"),
    "Study": Saved("studies.study:Study", "problem learners seeds job recorded failures measure"),
}
_TAGS = {f"bellmark.{saved.place}": tag for tag, saved in SCHEMA.items()}


@functools.cache
def maker_of(tag: str) -> Any:
    return pkgutil.resolve_name(f"bellmark.{SCHEMA[tag].place}")


def tag_of(kind: type) -> str | None:
    return _TAGS.get(f"{kind.__module__}:{kind.__qualname__}")


def fields_of(value: Any, tag: str) -> dict[str, Any]:
    """What a file holds of `value`: its attributes of the schema's names."""
    names = SCHEMA[tag].fields.split()
    return {name: list(value) if name == "*" else getattr(value, name) for name in names}
