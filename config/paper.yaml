# The published protocol, with the faults that the defaults correct (docs/method.md).
#   snakemake all --cores 8 --configfile config/paper.yaml --config data=/data/mimiciv/3.1

size: paper
seeds: [42]

protocol:
  missing_storetime: drop
  onset_time: stored
  settled_outcomes: label
  bounded_results: no_value
  text_results: drop
  ignored_by_labels: ["INFUSION_START//229630", "INFUSION_START//229632", "*//225312//*"]
  min_code_patients: 1
  notes_for_mortality: whole_stay
  tied_minimum: shared_bin
  clif_rows: as_published
  search_extensions: 0
  notes_threshold: half
  long_timelines: first_tokens
  resample: admissions
  adjust_within: metric_and_outcome_group

probes:
  logistic_c: [0.01, 0.1, 1, 10, 100]
  recalibrate: false
  ridge_labels: values

statistics:
  extend_permutations: false

report:
  thin_outcomes_in_means: true
  compare_with_paper: true

arms:
  xval_affine_none: {model: {head_size: 128, tied_embeddings: false}}
  xval_affine_tt: {model: {head_size: 128, tied_embeddings: false}}
  xval_affine_rope: {model: {head_size: 128, tied_embeddings: false}}

outcomes:
  peak_bnp: {concept: bnp_or_osmolality}
