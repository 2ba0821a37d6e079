"""Migrations of solutions, evaluations and planning methods."""

from bellmark.storage.migrations.records import Record, from_format


@from_format(1, "Solution", "Evaluation")
def give_sweeps_their_states(result: Record) -> None:
    for sweep in result["trace"]:
        sweep["states"] = result["mdp"]["choices"]["states"]
    result["trace"] = Record("Sweeps", {"*": list(result["trace"])})
