"""An Ansible callback that keeps a playbook to its one host, and tells Cuelight how it went."""

import json
import os
import time
from typing import Any

from ansible import constants
from ansible.plugins.callback import CallbackBase
from ansible.plugins.loader import connection_loader
from ansible.release import __version__
from ansible.template import Templar

# For the login before an `async` task, and because Ansible looks at its time only now and then.
ASYNC_MARGIN_SECONDS = 30


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "cuelight_outputs"
    CALLBACK_NEEDS_ENABLED = False

    has_begun = False
    failure: Any = None
    is_unreachable = False
    async_seconds = 0
    # Until when the tasks that nothing waits for may run.
    detached_until = 0.0

    def v2_playbook_on_play_start(self, play: Any) -> None:
        """The first play is Cuelight's own, with all hosts and no task."""
        if self.has_begun:
            return
        self.has_begun = True
        try:
            refusal = self.prepare(play, json.loads(os.environ["CUELIGHT_PLAYBOOK"]))
        except Exception as error:  # noqa: BLE001 - Ansible would only warn, and go on.
            refusal = f"cannot check the play's host: {error}"
        if refusal:
            self.failure = refusal
            self.report({}, 0)
            os._exit(1)

    def prepare(self, play: Any, order: dict[str, Any]) -> Any:
        hosts = list(play.get_variable_manager().get_vars(play=play)["ansible_play_hosts_all"])
        if hosts != [order["host"]]:
            return f"the inventory has no host `{order['host']}`, and as a group or a pattern that would reach others"
        if order["template_in_key"] and [int(it) for it in __version__.split(".")[:2]] < [2, 19]:
            return f"a key in the input `{order['template_in_key']}` looks like a template, which Ansible before 2.19 would evaluate"
        # The project's own arguments may name a jump host. ssh takes the first value of each option.
        connection_loader.get("ssh", class_only=True)
        own, origin = constants.config.get_config_value_and_origin("ssh_args", plugin_type="connection", plugin_name="ssh")
        os.environ["ANSIBLE_SSH_ARGS"] = f"{order['ssh_args']} {'' if origin == 'default' else own}"
        return None

    def v2_runner_on_start(self, host: Any, task: Any) -> None:
        """An `async` task goes on without its connection, for as long as it says."""
        self.async_seconds = 0
        if task.async_val:
            try:
                variables = task.get_variable_manager().get_vars(play=task.get_play(), host=host, task=task)
                self.async_seconds = int(Templar(task.get_loader(), variables).template(task.async_val))
            except Exception:  # noqa: BLE001 - It may depend on the item of a loop.
                self.async_seconds = json.loads(os.environ["CUELIGHT_PLAYBOOK"])["timeout"]
        self.v2_runner_item_on_ok(None)

    def v2_runner_item_on_ok(self, result: Any) -> None:
        if self.async_seconds:
            self.report_async(max(self.detached_until, time.time() + self.async_seconds + ASYNC_MARGIN_SECONDS))

    def v2_runner_on_ok(self, result: Any) -> None:
        if self.async_seconds and str(result._task.poll) == "0":
            self.detached_until = max(self.detached_until, time.time() + self.async_seconds + ASYNC_MARGIN_SECONDS)
        self.v2_runner_on_skipped(result)

    def v2_runner_on_skipped(self, result: Any) -> None:
        if self.async_seconds:
            self.report_async(self.detached_until)

    def report_async(self, until: float) -> None:
        path = json.loads(os.environ["CUELIGHT_PLAYBOOK"])["async_file"]
        with open(path + ".new", "w", encoding="utf-8") as file:
            file.write(str(int(until * 1000)))
        os.replace(path + ".new", path)

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        if not ignore_errors:
            self.failure = f"{result._task.get_name()}: {result._result.get('msg', 'it failed')}"

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self.v2_runner_on_failed(result)
        self.is_unreachable = True

    def v2_playbook_on_stats(self, stats: Any) -> None:
        outputs: dict[str, Any] = {}
        for values in stats.custom.values():
            outputs.update(values)
        self.report(outputs, len(stats.processed), sum(stats.ok.values()))

    def report(self, outputs: dict[str, Any], hosts: int, tasks: int = 0) -> None:
        report = {"outputs": outputs, "failure": self.failure, "is_unreachable": self.is_unreachable, "hosts": hosts, "tasks": tasks}
        with open(os.environ["CUELIGHT_OUTPUTS"], "w", encoding="utf-8") as file:
            json.dump(report, file, default=str)
