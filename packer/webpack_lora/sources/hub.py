"""A Hugging Face repository as a folder whose files are downloaded when they are needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import errors as hub_errors

from ..support.errors import InputError
from ..support.files import Files, LocalFiles, folders_in, names_in
from ..support.progress import log


class NoSuchRevision(InputError):
    pass


class NotOnHub(InputError):
    pass


@dataclass(frozen=True)
class HubFiles:
    repo: str
    commit: str
    everything: tuple[str, ...]
    prefix: str = ""
    listed_type: str | None = None
    """The `model_type` or the pipeline's class, by the Hub's listing. Even a gated repository shows that."""

    def label(self, name: str = "") -> str:
        return f"{self.repo}:{self.prefix}{name}".rstrip(":/")

    def names(self) -> list[str]:
        return names_in(self.everything, self.prefix)

    def folders(self) -> list[str]:
        return folders_in(self.everything, self.prefix)

    def sub(self, folder: str) -> "HubFiles":
        return replace(self, prefix=f"{self.prefix}{folder}/", listed_type=None)

    def path(self, name: str) -> Path:
        with _explained(self.repo):
            return Path(hub.hf_hub_download(self.repo, self.prefix + name, revision=self.commit))

    def download_bytes(self, name: str) -> int:
        if isinstance(hub.try_to_load_from_cache(self.repo, self.prefix + name, revision=self.commit), str):
            return 0
        with _explained(self.repo):
            url = hub.hf_hub_url(self.repo, self.prefix + name, revision=self.commit)
            return hub.get_hf_file_metadata(url).size or 0


def open_repository(repo: str, revision: str | None) -> tuple[Files, str]:
    """The repository's files, and the commit that they are from."""
    with _explained(repo, revision):
        try:
            info = _listing(repo, revision)
        except Exception as error:
            # The Hub library lets through whatever its HTTP client raises, and that client has changed twice.
            status = error.response.status_code if isinstance(error, hub_errors.HfHubHTTPError) else None
            if status and not _is_temporary(status):
                raise
            snapshot = _cached_snapshot(repo, revision)
            if snapshot is None and status:
                raise
            if snapshot is None:
                raise InputError(f"Hugging Face cannot be reached to fetch {repo}: {error}") from error
            trouble = f"answered {status}" if status else "cannot be reached"
            log.warning("Hugging Face %s, so %s comes from its cache, which may lack some files.", trouble, repo)
            return LocalFiles(snapshot), snapshot.name
    commit = info.sha or revision or "main"
    names, config = tuple(file.rfilename for file in info.siblings or ()), info.config or {}
    kind = (config.get("diffusers") or {}).get("_class_name") or config.get("model_type")
    return HubFiles(repo, commit, names, listed_type=kind if isinstance(kind, str) else None), commit


def _is_temporary(status: int) -> bool:
    return status in (408, 429) or status >= 500


def _listing(repo: str, revision: str | None) -> hub.ModelInfo:
    try:
        return hub.model_info(repo, revision=revision, timeout=30)
    except hub_errors.HfHubHTTPError as error:
        # Some mirrors list only the main branch, which serves while it is still at that commit.
        if revision and error.response.status_code == 404:
            latest = hub.model_info(repo, timeout=30)
            if latest.sha == revision:
                return latest
        raise


def _cached_snapshot(repo: str, revision: str | None) -> Path | None:
    """The revision asked for, or else the newest. Files fetched by commit leave no record of their branch."""
    try:
        repos = hub.scan_cache_dir().repos
    except hub_errors.CacheNotFound:
        return None
    cached = [found for each in repos if (each.repo_type, each.repo_id) == ("model", repo) for found in each.revisions]
    fitting = [found for found in cached if revision in (None, found.commit_hash, *found.refs)]
    return max(fitting, key=lambda found: found.last_modified).snapshot_path if fitting else None


@contextmanager
def _explained(repo: str, revision: str | None = None) -> Iterator[None]:
    try:
        yield
    except hub_errors.GatedRepoError as error:
        raise InputError(
            f"{repo} is gated on Hugging Face.\n"
            f"Accept its terms at https://huggingface.co/{repo}, run `hf auth login`, then try again."
        ) from error
    except hub_errors.RevisionNotFoundError as error:
        raise NoSuchRevision(f"{repo} has no revision {revision}.") from error
    except hub_errors.RepositoryNotFoundError as error:
        raise NotOnHub(
            f"{repo} is not a path on this machine, and Hugging Face has no such model.\n"
            "Check the spelling. If it is private, run `hf auth login`."
        ) from error
    except hub_errors.HfHubHTTPError as error:
        if _is_temporary(status := error.response.status_code):
            raise InputError(
                f"Hugging Face is busy or down: it answered {status} for {repo}.\nTry again later."
            ) from error
        raise (NotOnHub if status in (401, 403, 404) else InputError)(
            f"{repo} is not a path on this machine, and Hugging Face answered {status} for it.\n"
            "Check the spelling and your access to it, then try again."
        ) from error
    except (InputError, OSError):
        raise
    except Exception as error:
        raise InputError(f"Downloading {repo} failed: {error}\nRun the command again to resume.") from error
