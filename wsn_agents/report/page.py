"""A result as one self-contained HTML page."""

from jinja2 import Environment, PackageLoader

from wsn_agents.files.results import Result, summary_json


def render(result: Result) -> str:
    template = Environment(loader=PackageLoader(__package__, ""), autoescape=True).get_template("page.html")
    return template.render(
        command=result.summary["command"], summary=summary_json(result.summary), scenario=result.scenario_toml
    )
