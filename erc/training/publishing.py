"""Publish a run on the Hugging Face Hub: a branch for each fold, and a loadable `main`."""

import shlex
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils import build_hf_headers, get_session, hf_raise_for_status, httpx, validate_repo_id

from erc.hub.uploads import Files, is_allowed, planned_branches
from erc.model.errors_erc import ErcError
from erc.reports.text import printable

# The client raises ValueError for metadata that the Hub rejects, and RuntimeError for a failed large file.
_HUB_ERRORS = (OSError, httpx.HTTPError, ValueError, RuntimeError)
_LOG_IN = "Log in with `hf auth login`, or set HF_TOKEN, using a token that may write."


def check_access(repo_id: str, token: str | None = None) -> None:
    """Raise `ErcError` now if publishing is bound to fail later. Creates nothing."""
    _check_id(repo_id)
    api = HfApi(token=token)
    try:
        # `HfApi.whoami` insists on a token, which a self-hosted endpoint may not.
        url, headers = f"{api.endpoint}/api/whoami-v2", build_hf_headers(token=token)
        response = get_session().get(url, headers=headers, timeout=30)
        if response.status_code in (404, 429):  # No accounts here, or asked too often: nothing is known.
            return
        hf_raise_for_status(response)
        account = response.json()
    except _HUB_ERRORS as error:
        raise ErcError(f"Cannot publish to {repo_id}. {_cause(error)}") from error

    owners = [account["name"], *(organisation["name"] for organisation in account.get("orgs", ()))]
    owner = repo_id.rpartition("/")[0] or owners[0]
    if account.get("auth", {}).get("accessToken", {}).get("role") == "read":
        raise ErcError(f"Cannot publish to {repo_id}: the token is read-only. {_LOG_IN}")
    if owner.lower() not in map(str.lower, owners):
        try:
            api.auth_check(repo_id, write=True)
        except _HUB_ERRORS as error:
            raise ErcError(
                f"Cannot publish to {repo_id}: you can write under {', '.join(owners)}."
            ) from error


def publish(output_dir: str | Path, repo_id: str, *, private: bool = True, token: str | None = None) -> str:
    """Upload a run, or one checkpoint, and return the repository's address.

    `private` applies only if the repository is new. Each branch is one commit and `main` comes last, so
    an interrupted upload leaves every branch loadable. The local folder is only read.
    """
    _check_id(repo_id)
    branches = planned_branches(Path(output_dir), repo_id)
    api = HfApi(token=token)
    try:
        url = api.create_repo(repo_id, private=private, exist_ok=True)
        if url.repo_id != repo_id:  # A bare name gained its owner, which the cards' examples need.
            branches = planned_branches(Path(output_dir), url.repo_id)
        for branch, files in branches.items():
            _upload(api, url.repo_id, branch, files)
    except _HUB_ERRORS as error:
        command = [
            "erc",
            "push",
            str(output_dir),
            "--hub_model_id",
            repo_id,
            *([] if private else ["--public"]),
        ]
        raise ErcError(
            f"The upload to {repo_id} failed. {_cause(error)}\n"
            f"Nothing is lost. To try again, run: {shlex.join(command)}"
        ) from error
    return str(url)


def _upload(api: HfApi, repo_id: str, branch: str, files: Files) -> None:
    if branch != "main":
        api.create_branch(repo_id, branch=branch, exist_ok=True)
    # Only what a push could have written is cleared away: the owner's other files stay.
    present = api.list_repo_files(repo_id, revision=branch)
    stale = [CommitOperationDelete(name) for name in present if is_allowed(name) and name not in files]
    added = [CommitOperationAdd(name, content) for name, content in files.items()]
    api.create_commit(repo_id, [*stale, *added], revision=branch, commit_message=f"Upload {branch} with erc")


def _check_id(repo_id: str) -> None:
    try:
        validate_repo_id(repo_id or "")
    except HFValidationError as error:
        raise ErcError(f"{repo_id!r} is not a Hub model id, such as your-name/your-model. {error}") from error


def _cause(error: Exception) -> str:
    if not isinstance(error, HfHubHTTPError):
        return f"{type(error).__name__}: {printable(error)}"
    status = error.response.status_code
    answer = f"The Hub answered {status} ({printable(error.server_message or error.response.reason_phrase)})."
    return f"{answer} {_LOG_IN}" if status in (401, 403) else answer
