"""A Hugging Face Hub on the loopback interface: accounts, repositories, branches, commits and downloads.

with HubStandIn() as hub:               # this process's Hub client now talks to it
    publish(run, "ana/model")
    subprocess.run(..., env=hub.env)    # and so does a child's, with an empty cache
    hub.repos["ana/model"].branches["main"]["config.json"]
"""

import base64
import hashlib
import json
import os
import re
import tempfile
import threading
from contextlib import ExitStack
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import unquote, urlsplit

from huggingface_hub import constants

USER, ORGANISATION = "ana", "lab"
WRITE_TOKEN, READ_TOKEN = "stand-in-write", "stand-in-read"
# Fine-grained tokens, by the owner or the repository that they may write to.
SCOPED_TOKENS = {"stand-in-lab": ORGANISATION, "stand-in-one": "ana/granted"}
READ_ONLY_ORGANISATION = "press"
FIRST_COMMIT = "0" * 40
_REPO = r"([^/]+/[^/]+)"


class Refusal(Exception):
    """Its arguments are an HTTP status and the Hub's error code."""


@dataclass
class Repo:
    private: bool
    branches: dict = field(default_factory=lambda: {"main": {".gitattributes": b"*.bin filter=lfs\n"}})


def commit_id(files):
    return hashlib.sha1(b"".join(name.encode() + files[name] for name in sorted(files))).hexdigest()


class HubStandIn:
    """`repos` maps ids to `Repo`. Set `fail` to True to refuse every commit, or to one branch's name."""

    def __init__(self):
        self.repos = {}
        self.fail = False
        self.has_accounts = True

    def __enter__(self):
        self._stack = stack = ExitStack()
        home = stack.enter_context(tempfile.TemporaryDirectory())
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Handler))
        server.hub = self
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(server.shutdown)

        self.url = f"http://127.0.0.1:{server.server_port}"
        variables = {
            "HF_ENDPOINT": self.url,
            "HF_HOME": home,
            "HF_HUB_CACHE": f"{home}/hub",
            "HF_MODULES_CACHE": f"{home}/modules",
            "HF_TOKEN": WRITE_TOKEN,
            "HF_HUB_OFFLINE": "0",
            "TRANSFORMERS_OFFLINE": "0",
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "NO_PROXY": "127.0.0.1",
        }
        stack.enter_context(mock.patch.dict(os.environ, variables))
        self.env = dict(os.environ)
        # The client read the environment when it was imported.
        patch = mock.patch.multiple(
            constants,
            ENDPOINT=self.url,
            HUGGINGFACE_CO_URL_TEMPLATE=self.url + "/{repo_id}/resolve/{revision}/{filename}",
            HF_HUB_CACHE=variables["HF_HUB_CACHE"],
            HF_TOKEN_PATH=f"{home}/token",
            HF_HUB_OFFLINE=False,
            HF_HUB_DISABLE_XET=True,
            HF_HUB_DISABLE_TELEMETRY=True,
        )
        stack.enter_context(patch)
        # These shared clients keep the address that they were made with, so uploads would miss the stand-in.
        stack.enter_context(mock.patch("huggingface_hub.hf_api.api.endpoint", self.url))
        stack.enter_context(mock.patch("transformers.utils.hub._hf_api", None))
        return self

    def __exit__(self, *error):
        self._stack.close()


class _Handler(BaseHTTPRequestHandler):
    ROUTES = {
        r"GET /api/whoami-v2": "whoami",
        r"POST /api/validate-yaml": "validate_yaml",
        r"POST /api/repos/create": "create_repo",
        rf"POST /api/models/{_REPO}/branch/(.+)": "create_branch",
        rf"DELETE /api/models/{_REPO}/branch/(.+)": "delete_branch",
        rf"GET /api/models/{_REPO}/commits/(.+)": "commits",
        rf"GET /api/models/{_REPO}/auth-check/write": "auth_check",
        rf"POST /api/models/{_REPO}/preupload/(.+)": "preupload",
        rf"POST /api/models/{_REPO}/commit/(.+)": "commit",
        rf"GET /api/models/{_REPO}(?:/revision/(.+))?": "info",
        rf"GET /api/models/{_REPO}/tree/([^/]+)/?": "tree",
        rf"(?:GET|HEAD) /{_REPO}/resolve/([^/]+)/(.+)": "download",
    }

    def answer(self):
        self.hub = self.server.hub
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.reply_headers = {}
        try:
            status, reply = 200, self.route(f"{self.command} {unquote(urlsplit(self.path).path)}")
        except Refusal as refusal:
            status, code = refusal.args
            self.reply_headers["X-Error-Code"] = code
            reply = {"error": code, "url": getattr(self, "repo_url", None)}
        content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        for name, value in {"Content-Length": str(len(content)), **self.reply_headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_DELETE = answer

    def log_message(self, *arguments):
        """Keep the tests' output quiet."""

    def route(self, request):
        for pattern, name in self.ROUTES.items():
            if match := re.fullmatch(pattern, request):
                return getattr(self, name)(*match.groups())
        raise Refusal(404, "EntryNotFound")

    def require_login(self):
        if self.hub.has_accounts and self.token not in (WRITE_TOKEN, READ_TOKEN, *SCOPED_TOKENS):
            raise Refusal(401, "Unauthorized")

    def require_write(self, repo_id):
        self.require_login()
        if self.token == READ_TOKEN or repo_id.split("/")[0] not in (USER, ORGANISATION):
            raise Refusal(403, "Forbidden")
        if SCOPED_TOKENS.get(self.token, repo_id) not in (repo_id, repo_id.split("/")[0]):
            raise Refusal(403, "Forbidden")

    def auth_check(self, repo_id):
        self.files(repo_id, "main")
        self.require_write(repo_id)
        return {}

    def commits(self, repo_id, revision):
        ids = [commit_id(self.files(repo_id, revision)), FIRST_COMMIT]
        return [
            {"id": id, "authors": [], "date": "2027-01-01T00:00:00.000Z", "title": "", "message": ""}
            for id in ids
        ]

    def delete_branch(self, repo_id, branch):
        if self.hub.fail is True:
            raise Refusal(400, "Unreachable")
        del self.hub.repos[repo_id].branches[branch]
        return {}

    def files(self, repo_id, revision):
        if repo_id not in self.hub.repos:
            raise Refusal(404, "RepoNotFound")
        if self.hub.repos[repo_id].private:
            self.require_login()
        for branch, files in self.hub.repos[repo_id].branches.items():
            if (revision or "main") in (branch, commit_id(files)):
                return files
        raise Refusal(404, "RevisionNotFound")

    def whoami(self):
        if not self.hub.has_accounts:
            raise Refusal(404, "EntryNotFound")
        self.require_login()
        token = {"role": "write" if self.token == WRITE_TOKEN else "read"}
        if scope := SCOPED_TOKENS.get(self.token):
            grant = {
                "entity": {"type": "model" if "/" in scope else "org", "name": scope},
                "permissions": ["repo.write"],
            }
            own = {"entity": {"type": "user", "name": USER}, "permissions": ["repo.content.read"]}
            token = {"role": "fineGrained", "fineGrained": {"scoped": [own, grant]}}
        orgs = [
            {"name": ORGANISATION, "roleInOrg": "write"},
            {"name": READ_ONLY_ORGANISATION, "roleInOrg": "read"},
        ]
        return {"name": USER, "orgs": orgs, "auth": {"accessToken": token}}

    def validate_yaml(self):
        return {}

    def create_repo(self):
        request = json.loads(self.body)
        repo_id = f"{request['organization'] or USER}/{request['name']}"
        self.require_write(repo_id)
        self.repo_url = f"{self.hub.url}/{repo_id}"
        if repo_id in self.hub.repos:
            raise Refusal(409, "Exists")
        self.hub.repos[repo_id] = Repo(private=request.get("visibility") == "private")
        return {"url": self.repo_url}

    def create_branch(self, repo_id, branch):
        self.require_write(repo_id)
        main, branches = self.files(repo_id, "main"), self.hub.repos[repo_id].branches
        if branch in branches:
            raise Refusal(409, "Exists")
        from_first = json.loads(self.body or "{}").get("startingPoint") == FIRST_COMMIT
        branches[branch] = {".gitattributes": main[".gitattributes"]} if from_first else dict(main)
        return {}

    def preupload(self, repo_id, revision):
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        return {"files": [{"path": path, "uploadMode": "regular", "shouldIgnore": False} for path in paths]}

    def commit(self, repo_id, branch):
        self.require_write(repo_id)
        if self.hub.fail in (True, branch):
            raise Refusal(400, "StorageFull")  # Not a 5xx, which the client may retry with long waits.
        files = self.files(repo_id, branch)
        for line in map(json.loads, self.body.splitlines()):
            if line["key"] == "file":
                files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del files[line["value"]["path"]]
        return {
            "commitUrl": f"{self.hub.url}/{repo_id}/commit/{commit_id(files)}",
            "commitOid": commit_id(files),
        }

    def info(self, repo_id, revision):
        files = self.files(repo_id, revision)
        return {"id": repo_id, "sha": commit_id(files), "siblings": [{"rfilename": name} for name in files]}

    def tree(self, repo_id, revision):
        return [
            {"type": "file", "path": name, "size": len(content), "oid": commit_id({name: content})}
            for name, content in self.files(repo_id, revision).items()
        ]

    def download(self, repo_id, revision, name):
        files = self.files(repo_id, revision)
        self.reply_headers["X-Repo-Commit"] = commit_id(files)
        if name not in files:
            raise Refusal(404, "EntryNotFound")
        self.reply_headers["ETag"] = f'"{commit_id({name: files[name]})}"'
        return files[name]
