from _job import job
from repbench.report.canvas import save_figure
from repbench.report.registry import TOPICS
from repbench.report.topic import read_joined

with job(snakemake):
    output, topic = snakemake.output, TOPICS[snakemake.params.topic]
    table, view = read_joined(snakemake.input, topic.plot.columns), topic.parse_view(snakemake.params.view)
    save_figure(topic.plot.draw, table, view, output.pdf, output.png)
