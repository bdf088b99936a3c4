"""An ordinary Hydra application, which knows nothing of tunery. It fits a line, and saves it after each epoch."""

import json
import logging
import time
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig

log = logging.getLogger(__name__)


@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(config):
    points = [(x / 10, 3 * x / 10) for x in range(10)]
    slope = speed = 0.0
    for epoch in range(1, config.epochs + 1):
        gradient = sum(2 * (slope * x - y) * x for x, y in points) / len(points)
        speed = config.optimizer.momentum * speed - config.optimizer.lr * gradient
        slope += speed
        Path(HydraConfig.get().runtime.output_dir, "model.json").write_text(json.dumps({"slope": slope}))
        log.info("epoch %d: loss=%s", epoch, sum((slope * x - y) ** 2 for x, y in points) / len(points))
        time.sleep(0.1)


if __name__ == "__main__":
    main()
