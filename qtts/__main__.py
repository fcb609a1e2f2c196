"""`python -m qtts`."""

import sys

from qtts.cli import main

if __name__ == "__main__":
    sys.exit(main())
