import sys

from erc.cli import main

sys.exit(main())
