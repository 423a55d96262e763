"""A Hydra app that computes for 50 ms."""

import hydra

from benchmarks.peer_objective import function


@hydra.main()
def main(cfg):
    return function(cfg.lr, cfg.width)


if __name__ == "__main__":
    main()
