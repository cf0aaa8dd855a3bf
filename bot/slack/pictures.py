"""Draws a chart as a PNG that is readable at a phone's width."""

import io
import threading

from bot.domain.quantities import percent
from bot.domain.replies import Chart

_ONE_AT_A_TIME = threading.Lock()  # matplotlib is not thread-safe
MOST_LABELS = 4
ROW = 0.1  # of the height


def draw(chart: Chart, title: str) -> bytes:
    """Blocks, so call it off the event loop."""
    with _ONE_AT_A_TIME:
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        end = max(chart.points[-1][0], *(moment for moment, _ in chart.markers[-1:]), chart.points[0][0])
        # Minutes before now need no time zone, and every reader has a different one.
        minutes = [(moment - end).total_seconds() / 60 for moment, _ in chart.points]
        rates = [rate * 100 for _, rate in chart.points]
        # Each marker's label has a row of its own, above the curve and the limit.
        top = max(*rates, chart.limit * 100, 0.1) / (0.92 - ROW * min(len(chart.markers), MOST_LABELS))

        figure = Figure(figsize=(4.6, 2.9), dpi=200, layout="constrained")
        axes = figure.subplots()
        axes.fill_between(minutes, rates, color="#d6336c", alpha=0.15, linewidth=0)
        axes.plot(minutes, rates, color="#d6336c", linewidth=2.2)
        axes.axhline(chart.limit * 100, color="#868e96", linestyle=":", linewidth=1.4)
        axes.annotate(
            f"limit\n{percent(chart.limit)}",
            (1, chart.limit * 100),
            (4, 0),
            xycoords=axes.get_yaxis_transform(),
            va="center",
            textcoords="offset points",
            color="#495057",
        )
        for number, (moment, label) in enumerate(reversed(chart.markers)):
            at = (moment - end).total_seconds() / 60
            axes.axvline(at, color="#1c7ed6", linestyle="--", linewidth=1.3)
            if number < MOST_LABELS:
                side = "right" if at > minutes[0] / 2 else "left"
                axes.text(
                    at,
                    top * (0.99 - ROW * number),
                    label[:20],
                    color="#1864ab",
                    ha=side,
                    va="top",
                    weight="bold",
                    size=11,
                    bbox={"facecolor": "white", "edgecolor": "none", "pad": 1},
                    parse_math=False,
                )
        axes.set_title(title[:60], loc="left", size=12, weight="bold", parse_math=False)
        axes.set(xlim=(minutes[0], -minutes[0] * 0.03), ylim=(0, top))
        axes.xaxis.set_major_formatter(lambda value, _: f"{-value:g} min ago" if value < 0 else "now")
        axes.yaxis.set_major_formatter(lambda value, _: f"{value:g}%")
        axes.locator_params(nbins=3)
        axes.spines[["top", "right"]].set_visible(False)
        picture = io.BytesIO()
        FigureCanvasAgg(figure).print_png(picture)  # type: ignore[no-untyped-call]
        return picture.getvalue()
