"""The entry for `deepspeed --module sublang.pretrain RECIPE`."""

import sys

from sublang.cli import main

if __name__ == "__main__":
    main(["pretrain", *sys.argv[1:]])
