"""Draws the picture of docs/models.md: python examples/nmda/figure.py STORE docs/images/nmda.png"""

import sys

import hint_adaptive as ha

store, picture = sys.argv[1:]
report = ha.load(store)
figure = report.plot_map("g_nmda", "delay")
plot = figure.axes[0]
plot.set(xlabel="NMDA conductance (µS)", ylabel="delay of inhibition (ms)")
plot.set_title(
    f"Where NMDA and delay interact, from {report.evaluations:,} runs",
    loc="left",
    weight="bold",
    size=11,
    pad=9,
)
figure.savefig(picture, dpi=130)
