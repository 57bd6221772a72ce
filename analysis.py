"""Run the analysis from a checkout: `python analysis.py --help`."""

from workflow.cli import main

if __name__ == "__main__":
    main()
