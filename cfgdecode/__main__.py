import sys

from cfgdecode.cli import main

sys.exit(main())
