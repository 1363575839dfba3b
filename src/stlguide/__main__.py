import sys

from stlguide.cli import main

if __name__ == "__main__":
    sys.exit(main())
