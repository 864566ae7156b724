"""Run the command line as ``python -m sedge``."""

import sys

from sedge.cli import main

if __name__ == "__main__":
    sys.exit(main())
