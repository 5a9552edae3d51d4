"""The `repbench` command. Each subcommand imports its module only when it runs, so that the others start quickly."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from repbench import __version__
from repbench.errors import RepbenchError
from repbench.pipeline.project import init_project, run_workflow

RUN_HELP = """\
Run the workflow, with config/config.yaml if this folder has one.

targets, which come first:
  results/preflight.html    check the data and the cost, without training
  all                       compare the arms, and write results/report.html
  notes                     compare the models of clinical notes
  results/...               any one table or figure

options:
  --cores N                 the cores to use on this machine
  --resources gpu=N         the GPUs to use on this machine
  --profile profiles/slurm  submit the jobs to Slurm
  --directory DIR           put results/ there
  --dry-run                 list the jobs, and run none
  --configfile FILE         read settings from a file
  --config KEY=VALUE ...    such as data=DIR size=small max_patients=2000

config/README.md explains every key. Any other option goes to Snakemake:
see `snakemake --help`. To follow a run from elsewhere, use `repbench status`."""


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments and arguments[0] == "run" and not {"-h", "--help"} & set(arguments):
        run_workflow(arguments[1:])
    given = _parser().parse_args(arguments)
    try:
        text = given.run(given)
    except RepbenchError as error:
        sys.exit(f"Error: {error}")
    # A unit such as µmol/L must not fail on a terminal that has no µ.
    try:
        print(text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding), flush=True)
    except BrokenPipeError:
        # As after `| head`. Python would otherwise fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="repbench", description="Test how clinical events should become tokens.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, run: Callable[[argparse.Namespace], str], summary: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(run=run)
        return subparser

    init = command("init", lambda given: init_project(given.folder), "write a config and a Slurm profile to edit")
    init.add_argument("folder", type=Path, nargs="?", default=Path(), help="where to write them (default: here)")

    commands.add_parser(
        "run",
        help="run the workflow",
        usage="repbench run TARGET --cores N [OPTIONS] [--config KEY=VALUE ...]",
        description=RUN_HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=False,
    ).add_argument("-h", "--help", action="help", help=argparse.SUPPRESS)

    status = command("status", _status, "say what is done, running and failed in the latest run")

    inspect = command("inspect", _inspect, "print a dataset's code families and write a draft site file")
    inspect.add_argument("data", type=Path, help="a folder of MEDS, CLIF or raw MIMIC-IV")
    inspect.add_argument("-o", "--output", type=Path, help="where to write the draft (default: NAME.site.yaml)")
    inspect.add_argument("--encoding", default="utf-8", help="of its text files, such as cp1252 (default: utf-8)")

    show = command("show", _show, "print one admission's timeline under several arms")
    show.add_argument("admission", type=int, help="an admission_id from results/cohort/admissions.parquet")
    show.add_argument("--arms", nargs="+", required=True, metavar="ARM", help="the arms to set side by side")
    show.add_argument("--all", action="store_true", help="print all events after the prediction time, not just a few")

    export = command("export", _export, "write a trained arm as a folder that repbench.load opens")
    export.add_argument("arm", help="an arm that has been trained and probed")
    export.add_argument("-o", "--output", type=Path, help="the folder to write (default: DIRECTORY/exports/ARM)")

    predict = command("predict", _predict, "write an arm's calibrated risks for new data")
    predict.add_argument("arm", help="a folder that export wrote, or an arm that has been trained and probed")
    predict.add_argument("data", type=Path, help="a folder of MEDS, CLIF or raw MIMIC-IV")
    predict.add_argument(
        "-o", "--output", type=Path, default=Path("predictions.parquet"), help="a .parquet or .csv file"
    )
    predict.add_argument(
        "--times", type=Path, help="a file of subject_id and prediction_time (default: as in training)"
    )
    predict.add_argument("--as-of", help="when the data was extracted (default: at each patient's last event)")
    predict.add_argument("--site", help="for data that is coded otherwise: auto, a shipped site or a file")
    predict.add_argument("--time-zone", help="of times that have none (default: as in training)")
    predict.add_argument("--encoding", help="of text files (default: as in training)")

    for trained in (export, predict):
        trained.add_argument("--seed", type=int, help="which of the arm's trainings (default: the lowest seed)")
    for reader in (status, show, export, predict):
        reader.add_argument(
            "--directory", type=Path, default=Path(), help="the folder that holds results/ (default: .)"
        )
    return parser


def _status(given: argparse.Namespace) -> str:
    from repbench.pipeline.status import status

    return status(given.directory / "results")


def _show(given: argparse.Namespace) -> str:
    from repbench.onboarding.show import show_timeline

    return show_timeline(given.directory / "results", given.admission, given.arms, given.all)


def _export(given: argparse.Namespace) -> str:
    from repbench.export.exporting import export_arm

    output = given.output or given.directory / "exports" / given.arm
    return export_arm(given.directory / "results", given.arm, given.seed, output)


def _predict(given: argparse.Namespace) -> str:
    from repbench.export.predicting import write_predictions

    options = {name: getattr(given, name) for name in ("site", "times", "as_of", "encoding", "time_zone")}
    return write_predictions(given.arm, given.seed, given.directory / "results", given.data, given.output, **options)


def _inspect(given: argparse.Namespace) -> str:
    from repbench.onboarding.inspection import inspect

    output = given.output or Path(f"{given.data.resolve().name}.site.yaml")
    return "\n".join(inspect(given.data, output, given.encoding))
