"""pucg reproduce"""

from argparse import ArgumentParser, Namespace

from pucg.cli.common import add_simulation_options, stage_folder
from pucg.experiments.claims import claims
from pucg.experiments.paper import reproduce
from pucg.experiments.report import FILES, write_report
from pucg.experiments.runs import process_pool
from pucg.files.outputs import Outputs


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--quick", action="store_true", help="a shorter Figure 6, down to 1e-5")
    add_simulation_options(parser, "reproduction")


def run(arguments: Namespace) -> None:
    with Outputs(arguments.force) as outputs, process_pool(arguments.workers) as executor:
        folder = stage_folder(outputs, arguments.output, FILES)
        result = reproduce(arguments.quick, arguments.seed, executor)
        write_report(result, folder)
        outputs.commit()
    for claim in claims(result):
        verdict = "holds" if claim.holds else "FAILS"
        print(f"{verdict:<7}{claim.source:<9}{claim.statement}: {claim.measured}")
    print(f"The report is {arguments.output / 'report.md'}")
