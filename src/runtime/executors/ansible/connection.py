"""An Ansible action that tells Cuelight how a host would be reached. It does not connect."""

import json
import os
import shlex
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    def run(self, tmp: Any = None, task_vars: Any = None) -> dict[str, Any]:
        port = self.setting("port") or self._play_context.port
        report = {
            "host": task_vars["inventory_hostname"],
            "transport": self._connection.transport,
            "address": str(self.setting("host") or self.setting("remote_addr") or self._play_context.remote_addr),
            "port": int(port) if port else None,
            "user": str(user) if (user := self.setting("remote_user")) else None,
            "identity_file": self.setting("private_key_file"),
            "program": self.setting("ssh_executable") or "ssh",
            "first_arguments": self.words("ssh_args"),
            "last_arguments": self.words("ssh_common_args") + self.words("ssh_extra_args"),
        }
        with open(os.environ["CUELIGHT_OUTPUTS"], "a", encoding="utf-8") as file:
            file.write(json.dumps(report, default=str) + "\n")
        return {"changed": False}

    def setting(self, name: str) -> Any:
        try:
            return self._connection.get_option(name)
        except (KeyError, AnsibleError):
            return None

    def words(self, name: str) -> list[str]:
        return shlex.split(str(self.setting(name) or ""))
