import argparse
import dataclasses
import json
import sys
from contextlib import ExitStack
from pathlib import Path

from support.oracle.scripts import interpreter, run_on_cpu

from drydock.bundle import read_bundle
from drydock.cli.terminal import results
from drydock.serve.declarations import Meeting
from drydock.views.serving import comparisons

parser = argparse.ArgumentParser()
parser.add_argument("bundles", nargs="+")
parser.add_argument("script", type=Path)
parser.add_argument("--report", type=Path, help="write the findings here as JSON, and exit with 0")
parser.add_argument("--programs", type=int, default=200, help="the most in a call, unless the example's has over half")
own = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
options, arguments = parser.parse_args(sys.argv[1:own]), sys.argv[own + 1 :]
contents = list(map(read_bundle, options.bundles))
meetings = [
    Meeting(path, each, launcher=lambda: interpreter(options.programs), is_wanted=lambda function: True)
    for path, each in zip(options.bundles, contents, strict=True)
]
with ExitStack() as listening:
    for meeting in meetings:
        listening.enter_context(meeting.checking())
    run_on_cpu(options.script, arguments, contents[0].functions[0].plans[0].target)
if options.report:
    options.report.write_text(json.dumps([dataclasses.asdict(meeting.findings) for meeting in meetings]))
    sys.exit()
for meeting in meetings:
    results().print(comparisons(meeting.findings.comparisons))
    print(*meeting.findings.notes, *meeting.findings.faults, sep="\n")
sys.exit(any(meeting.findings.faults for meeting in meetings))
