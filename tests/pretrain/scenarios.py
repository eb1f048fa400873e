"""Run under the launcher by test_ranks.py: several jobs in one start, which is what takes the time.

Each job is a whole `sublang.pretrain` command. ZeRO-3 is told to keep nothing gathered, since a tiny model would
otherwise never be sharded, and would hide a rank that skips a module.
"""

import json
import sys
from pathlib import Path

from sublang.cli import main
from sublang.pretrain import engine

SHARD_EVERYTHING = {
    f"stage3_{name}": 0
    for name in ("param_persistence_threshold", "max_live_parameters", "max_reuse_distance", "prefetch_bucket_size")
}


def sharded_config(*arguments, usual=engine.engine_config):
    config = usual(*arguments)
    config["zero_optimization"] |= SHARD_EVERYTHING
    return config


if __name__ == "__main__":
    engine.engine_config = sharded_config
    for arguments in json.loads(Path(sys.argv[-1]).read_text()):
        try:
            main(["pretrain", *arguments])
        except SystemExit as ended:
            if ended.code:
                raise
