from _job import job
from repbench.report.registry import TOPICS

with job(snakemake):
    params, topic = snakemake.params, TOPICS[snakemake.params.topic]
    topic.write_tables(topic.parse_view(params.view), params.arguments)
