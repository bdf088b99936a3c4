"""A document with its plots as one HTML file, which loads nothing from anywhere."""

import html
from collections.abc import Iterable, Sequence
from importlib.resources import files

import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from tunery.analysis.document import Block, as_html

Plot = tuple[str, go.Figure]
"""With its title."""

_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
_CLEAR = "rgba(0,0,0,0)"
_HEIGHT = 300


def html_page(title: str, before: Iterable[Block], plots: Sequence[Plot], after: Iterable[Block] = ()) -> str:
    style = files("tunery.analysis").joinpath("html_page.css").read_text()
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{html.escape(title)}</title>
<style>{style}</style>
</head>
<body>
{as_html(before)}
{f"<script>{get_plotlyjs()}</script>" if plots else ""}
<div class="plots">{"".join(map(_figure, plots))}</div>
{as_html(after)}
</body>
</html>
"""


def _figure(plot: Plot) -> str:
    title, figure = plot
    figure.update_layout(
        title=None,
        height=_HEIGHT,
        margin={"l": 10, "r": 10, "t": 10, "b": 10},
        legend={"orientation": "h", "y": 1, "yanchor": "bottom"},
        # The style sheet has the colours of each theme.
        paper_bgcolor=_CLEAR,
        plot_bgcolor=_CLEAR,
        # On a phone, a drag must scroll the page.
        dragmode=False,
    )
    figure.update_xaxes(automargin=True).update_yaxes(automargin=True)
    config = {"displayModeBar": False, "responsive": True}
    drawn = figure.to_html(full_html=False, include_plotlyjs=False, config=config)
    return f"<figure><figcaption>{html.escape(title)}</figcaption>{drawn}</figure>"
