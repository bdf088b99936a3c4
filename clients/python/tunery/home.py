"""`TUNERY_HOME`: the folder with the database, the token, the config file and trials' outputs."""

import os
from pathlib import Path

TOKEN_FILE = "token"


def home() -> Path:
    if chosen := os.environ.get("TUNERY_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("tunery")
