"""Sums that show a change of any yield or score. Release 0.7.0 wrote 0.7.0/examples.json so."""

from pathlib import Path

from hh_analysis import Analysis, Executor, load_config, load_definition

FILES = Path(__file__).parent / "0.7.0/folds"


def sums_of(example, output):
    analysis = Analysis(
        load_config(selection={"dr_bb": 2}),
        definition=load_definition(Path(__file__).parents[2] / f"examples/{example}.py"),
        model=FILES / "model_MET.safetensors",
        fileset=FILES / "fileset.json",
        output=output,
        executor=Executor("iterative"),
    )
    cutflow = analysis.select().cutflow
    sums = {f"{name} {row.cut}": row.xsec_fb for name, rows in cutflow.items() for row in rows}
    for dataset in analysis.score().datasets:
        for name, events in dataset.variations.items():
            sums[f"{dataset.name} {name} scores"] = float(events.weight @ events.score)
        for name, events in dataset.controls.items():
            sums[f"{dataset.name} {name} controls"] = float(events.weight.sum())
    return sums
