"""Writing to a repository on the Hugging Face Hub."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils import build_hf_headers, get_session, hf_raise_for_status, httpx, validate_repo_id

from erc.files import read_json
from erc.hub.uploads import Files
from erc.model.errors_erc import ErcError
from erc.reports.text import printable

MANIFEST = "erc-files.json"  # on each branch, the files that the last push wrote there
# The client raises ValueError for metadata that the Hub rejects, and RuntimeError for a failed large file.
HUB_ERRORS = (OSError, httpx.HTTPError, ValueError, RuntimeError)
_LOG_IN = "Log in with `hf auth login`, or set HF_TOKEN, using a token that may write."


def check_access(repo_id: str, token: str | None = None) -> None:
    """Raise `ErcError` now if publishing is bound to fail later. Creates nothing."""
    check_id(repo_id)
    api = HfApi(token=token)
    try:
        # `HfApi.whoami` insists on a token, which a self-hosted endpoint may not.
        url, headers = f"{api.endpoint}/api/whoami-v2", build_hf_headers(token=token)
        response = get_session().get(url, headers=headers, timeout=30)
        if response.status_code in (404, 429):  # No accounts here, or asked too often: nothing is known.
            return
        hf_raise_for_status(response)
        account = response.json()
    except HUB_ERRORS as error:
        raise ErcError(f"Cannot publish to {repo_id}. {cause_of(error)}") from error

    owner, token_info = (
        repo_id.rpartition("/")[0] or account["name"],
        account.get("auth", {}).get("accessToken", {}),
    )
    if token_info.get("role") == "read":
        raise ErcError(f"Cannot publish to {repo_id}: the token is read-only. {_LOG_IN}")
    owners = _writable_owners(account, token_info)
    if owner.lower() not in map(str.lower, owners):
        try:  # the token may still cover this one repository
            api.auth_check(f"{owner}/{repo_id.rpartition('/')[2]}", write=True)
        except HUB_ERRORS as error:
            scope = f"can write under {', '.join(owners)}" if owners else "cannot create repositories"
            raise ErcError(f"Cannot publish to {repo_id}: this token {scope}. {_LOG_IN}") from error


def upload_branch(api: HfApi, repo_id: str, branch: str, files: Files) -> None:
    """Write `files` in one commit, and remove only those that an earlier push wrote and that are now gone."""
    is_new = branch != "main" and not api.revision_exists(repo_id, branch)
    if is_new:  # from the first commit, because `main` may hold another fold's weights
        api.create_branch(repo_id, branch=branch, revision=api.list_repo_commits(repo_id)[-1].commit_id)
    try:
        present = api.list_repo_files(repo_id, revision=branch)
        ours = (
            read_json(Path(api.hf_hub_download(repo_id, MANIFEST, revision=branch)))
            if MANIFEST in present
            else []
        )
        stale = [CommitOperationDelete(name) for name in present if name in ours and name not in files]
        files = files | {MANIFEST: json.dumps(sorted(files), indent=2).encode()}
        added = [CommitOperationAdd(name, content) for name, content in files.items()]
        api.create_commit(
            repo_id, [*stale, *added], revision=branch, commit_message=f"Upload {branch} with erc"
        )
    except BaseException:
        if is_new:  # in a squashed history, even the first commit holds weights
            with suppress(*HUB_ERRORS):
                api.delete_branch(repo_id, branch=branch)
        raise


def _writable_owners(account: dict[str, Any], token: dict[str, Any]) -> list[str]:
    """The user and the organisations under which both the account and its token may write."""
    owners = [
        account["name"],
        *(org["name"] for org in account.get("orgs", ()) if org.get("roleInOrg") != "read"),
    ]
    if token.get("role") != "fineGrained":
        return owners
    scopes = token.get("fineGrained", {}).get("scoped", ())
    granted = {scope["entity"].get("name") for scope in scopes if "repo.write" in scope["permissions"]}
    return [owner for owner in owners if owner in granted]


def check_id(repo_id: str) -> None:
    try:
        validate_repo_id(repo_id or "")
    except HFValidationError as error:
        raise ErcError(f"{repo_id!r} is not a Hub model id, such as your-name/your-model. {error}") from error


def cause_of(error: Exception) -> str:
    if not isinstance(error, HfHubHTTPError):
        return f"{type(error).__name__}: {printable(error)}"
    status = error.response.status_code
    answer = f"The Hub answered {status} ({printable(error.server_message or error.response.reason_phrase)})."
    return f"{answer} {_LOG_IN}" if status in (401, 403) else answer
