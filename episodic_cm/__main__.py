"""Run the command line as ``python -m episodic_cm``."""

import sys

from episodic_cm.cli import main

if __name__ == "__main__":
    sys.exit(main())
