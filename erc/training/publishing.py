"""Publish a run on the Hugging Face Hub: a branch for each fold, and a loadable `main`."""

import shlex
from pathlib import Path

from huggingface_hub import HfApi

from erc.hub.repositories import HUB_ERRORS, cause_of, check_id, upload_branch
from erc.hub.uploads import planned_branches
from erc.model.errors_erc import ErcError


def publish(output_dir: str | Path, repo_id: str, *, private: bool = True, token: str | None = None) -> str:
    """Upload a run, or one checkpoint, and return the repository's address.

    `private` applies only if the repository is new. Each branch is one commit and `main` comes last, so
    an interrupted upload leaves every branch loadable. The local folder is only read.
    """
    check_id(repo_id)
    branches = planned_branches(Path(output_dir), repo_id)
    api = HfApi(token=token)
    try:
        url = api.create_repo(repo_id, private=private, exist_ok=True)
        if url.repo_id != repo_id:  # A bare name gained its owner, which the cards' examples need.
            branches = planned_branches(Path(output_dir), url.repo_id)
        for branch, files in branches.items():
            upload_branch(api, url.repo_id, branch, files)
    except HUB_ERRORS as error:
        command = [
            "erc",
            "push",
            str(output_dir),
            "--hub_model_id",
            repo_id,
            *([] if private else ["--public"]),
        ]
        raise ErcError(
            f"The upload to {repo_id} failed. {cause_of(error)}\n"
            f"Nothing is lost. To try again, run: {shlex.join(command)}"
        ) from error
    return str(url)
