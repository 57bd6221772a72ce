"""Run the analysis from a checkout: `python analysis.py --help`."""

from hh_analysis.workflow.cli.main import main

if __name__ == "__main__":
    main()
