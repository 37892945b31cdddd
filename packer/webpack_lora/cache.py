"""Where webpack-lora keeps what belongs to no site."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("WEBPACK_LORA_CACHE") or platformdirs.user_cache_path("webpack-lora"))
