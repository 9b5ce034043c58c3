"""An Ansible callback that hands a playbook's `set_stats` values and its failure to Cuelight."""

import json
import os
from typing import Any

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "cuelight_outputs"
    CALLBACK_NEEDS_ENABLED = False

    failure: Any = None

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        if not ignore_errors:
            self.v2_runner_on_unreachable(result)

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self.failure = f"{result._task.get_name()}: {result._result.get('msg', 'it failed')}"

    def v2_playbook_on_stats(self, stats: Any) -> None:
        outputs: dict[str, Any] = {}
        for values in stats.custom.values():
            outputs.update(values)
        report = {"outputs": outputs, "failure": self.failure, "hosts": len(stats.processed)}
        with open(os.environ["CUELIGHT_OUTPUTS"], "w", encoding="utf-8") as file:
            json.dump(report, file, default=str)
