"""`python -m bellmark`."""

import sys

from bellmark.cli.main import main

sys.exit(main())
