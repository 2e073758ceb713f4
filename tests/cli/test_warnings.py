import logging

from pilot.cli import demo
from pilot.cli.main import invoke


def test_a_warning_is_printed_once_while_one_command_runs_another(lab, monkeypatch):
    def steps(folder, as_json):
        assert invoke(["register", "design.yaml"]) == 0
        logging.getLogger("pilot.demo").warning("after the step")

    lab.task(editable=["value.txt", "new.txt"])
    lab.design()
    monkeypatch.setattr(demo, "_every_stage", steps)
    said = lab.pilot("demo").err
    assert (said.count("matches no file yet"), said.count("after the step")) == (1, 1)
