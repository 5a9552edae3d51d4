# Every key is explained in config/README.md. Override one with --config key=value, or several with --configfile.

data: synthetic
site: auto
encoding: utf-8
time_zone: null
size: demo
max_patients: null  # A number makes the run a pilot.
experiments: [exp1, exp2, exp3]
seeds: null  # Those of the size.
baselines: [trees, bag_of_tokens, untrained]
baseline_features: null
readouts: [probe]
agreement_seeds: null  # All of an experiment's.
other_backbones: []
other_sizes: []
observation_hours: 24
horizon_hours: null
data_end: null
pretraining_hours: 24
history: admission
coding_delay_days: 30
text_encoder: sentence-transformers/all-MiniLM-L6-v2
learning_rate: null
shards: auto
split_seed: 0
code_map_seed: 0

# A change to one of these retrains nothing.
gpus: 1
allow_cpu: false
save_every_minutes: 20
tensorboard: false
gpu_tflops: null
demo_url: null

# Apply these arms, frozen, to a second dataset.
transfer_data: null
transfer_site: auto
transfer_arms: [meds, mapped]

# Probe the notes written by the prediction time, this arm's states, and the two together.
notes_with_events: false
notes_event_arm: discrete_tt

synthetic:
  patients: null
  seed: 0

# The corrected choices. config/paper.yaml holds the published ones.
protocol:
  missing_storetime: fall_back
  onset_time: began
  settled_outcomes: leave_out
  bounded_results: use_bound
  text_results: keep
  ignored_by_labels: []
  min_code_patients: 11
  notes_for_mortality: early
  tied_minimum: own_bin
  clif_rows: accepted
  search_extensions: 2
  notes_threshold: tuned
  long_timelines: latest_events
  resample: patients
  adjust_within: metric

probes:
  logistic_c: [0.0001, 0.001, 0.01, 0.1, 1, 10, 100]
  ridge_alpha: [0.01, 0.1, 1, 10, 100, 1000, 10000]
  default_c: 0.01
  default_alpha: 100
  recalibrate: true
  ridge_labels: ranks
  pooling: last
  other_poolings: []
  shots: []

finetuning:
  learning_rates: [0.0001, 0.0003, 0.001]
  per_step: 32
  most_epochs: 10
  patience: 2
  outcomes: null

zero_shot:
  futures: 10
  max_tokens: 4096

early_stopping:
  patience: null
  checks_per_epoch: 4

statistics:
  resamples: 2000
  seed: 123
  confidence: 0.95
  margin: 0.01
  extend_permutations: true

report:
  min_count: 11
  concepts: [potassium, glucose, creatinine, hemoglobin, troponin]
  thin_outcomes_in_means: false
  compare_with_paper: false

recipes:
  packed: {sequences: packed, optimizer: adamw, per_batch: 4, accumulation: 2, weight_decay: 0, search_arm: deciles_unfused}
  windowed: {sequences: windowed, optimizer: muon, per_batch: 1, accumulation: 2, weight_decay: 0.01, search_arm: discrete_none}
  batched: {sequences: windowed, optimizer: muon, per_batch: 2, accumulation: 8, weight_decay: 0.01}

sizes:
  tiny:
    seeds: [42]
    model: {hidden_size: 32, mlp_size: 64, layers: 1, heads: 2, head_size: 16}
    context: 128
    learning_rates: {packed: [0.001, 0.003, 0.01], windowed: [0.01], batched: [0.01]}
    synthetic_patients: 600
    resources: {threads: 1, mem_mb: 4000, minutes: 15, training_minutes: 30}
    notes:
      synthetic_patients: 150
      per_step: 8
      most_epochs: 2
      search_trials: 1
      learning_rates: {htn: 0.0003, bertlstm: 0.0003, han: 0.003, bigbird: 0.001}
      han_size: 8
      bigbird: {hidden_size: 8, mlp_size: 16, layers: 1, heads: 1, tokens: 192, least_vocab_size: 1}
  demo:
    seeds: [42]
    model: {hidden_size: 64, mlp_size: 128, layers: 2, heads: 4, head_size: 16}
    context: 256
    learning_rates: {packed: [0.001, 0.003, 0.01], windowed: [0.003], batched: [0.01]}
    synthetic_patients: 2200
    resources: {threads: 1, mem_mb: 8000, minutes: 60, training_minutes: 120}
    notes:
      synthetic_patients: 600
      per_step: 8
      most_epochs: 20
      decay_per_epoch: 0.97
      learning_rates: {htn: 0.00015, bertlstm: 0.00015, han: 0.003, bigbird: 0.001}
      han_size: 50
      bigbird: {hidden_size: 32, mlp_size: 64, layers: 1, heads: 1, tokens: 1024, least_vocab_size: 1}
  small:
    seeds: [42, 43, 44]
    model: {hidden_size: 128, mlp_size: 128, layers: 2, heads: 2, head_size: 32}
    context: 2048
    learning_rates: {packed: [0.001, 0.003, 0.01], windowed: [0.003], batched: [0.005]}
    synthetic_patients: 10000
    resources: {threads: 1, mem_mb: 8000, minutes: 60, training_minutes: 120}
  paper:
    seeds: [42, 43, 44]
    model: {hidden_size: 1024, mlp_size: 2048, layers: 8, heads: 8, head_size: 64}
    context: 4096
    learning_rates: {packed: [0.00005, 0.00016, 0.0005], windowed: [0.0001], batched: [0.0003]}
    synthetic_patients: 100000
    resources: {threads: 4, mem_mb: 32000, minutes: 480, training_minutes: 720}

experiment_definitions:
  exp1:
    title: Bin count, reference-range anchoring and fusion
    reference: deciles_unfused
    skip_outcomes: [long_icu_stay]
    arms:
      - deciles_unfused
      - deciles_fused
      - ventiles_unfused
      - ventiles_fused
      - ventiles_5_10_5_unfused
      - ventiles_5_10_5_fused
      - trentiles_unfused
      - trentiles_fused
      - trentiles_10_10_10_unfused
      - trentiles_10_10_10_fused
      - centiles_unfused
      - centiles_fused
  exp2:
    title: Value encoders and the encoding of time
    reference: discrete_none
    skip_outcomes: [long_icu_stay]
    arms:
      - discrete_none
      - discrete_tt
      - discrete_rope
      - soft_none
      - soft_tt
      - soft_rope
      - xval_none
      - xval_tt
      - xval_rope
      - xval_affine_none
      - xval_affine_tt
      - xval_affine_rope
  exp3:
    title: Native and CLIF-mapped codes in ICU admissions
    reference: meds
    skip_outcomes: [icu_admission]
    arms: [meds, mapped, randomized, freqmatched]
  matched:
    title: Fusion, with the recipe and the size matched
    reference: deciles_unfused
    mixed_recipes: true
    skip_outcomes: [long_icu_stay]
    arms: [deciles_unfused, deciles_fused, deciles_unfused_wide, discrete_tt, deciles_fused_windowed]
    pairs: [[deciles_fused_windowed, discrete_tt], [deciles_fused, deciles_unfused_wide]]
  extensions:
    title: Open ideas, on the cohort and events of experiment 3
    reference: meds
    skip_outcomes: [icu_admission]
    arms: [meds, meds_fused, soft_fused, meds_xval, xval_by_code, rope_10min, rope_hours, mapped_curated]
    pairs: [[soft_fused, meds_fused], [xval_by_code, meds_xval]]
    other_poolings: [mean, max]
    shots: [4, 16, 64, 256]
  frontier:
    title: The paper's best representations beside ours
    reference: unfused_next_token
    skip_outcomes: [long_icu_stay]
    arms:
      - unfused_next_token
      - fused_next_token
      - fused_forecast
      - timestamps_forecast
      - summary_next_token
      - summary_forecast
      - summary_forecast_long
      - blind_forecast
    pairs:
      - [fused_forecast, fused_next_token]
      - [summary_forecast, summary_next_token]
      - [summary_forecast, timestamps_forecast]
      - [summary_forecast, blind_forecast]
      - [summary_forecast_long, summary_forecast]
  planted:
    title: Values against the pattern of measurements
    reference: blind_forecast
    seeds: [42, 43, 44]
    skip_outcomes: [long_icu_stay]
    arms: [blind_forecast, summary_forecast]
  history:
    title: The whole history against one admission
    reference: summary_forecast
    skip_outcomes: [long_icu_stay]
    arms: [summary_forecast, summary_forecast_history]
  generative:
    title: Arms that can sample futures, and ours
    reference: unfused_time_tokens
    skip_outcomes: [long_icu_stay]
    arms: [unfused_time_tokens, fused_time_tokens, fused_ventiles, summary_forecast]
  text:
    title: Text results, and embeddings that start from the codes' descriptions
    reference: fused_forecast
    skip_outcomes: [long_icu_stay]
    arms: [fused_forecast, fused_forecast_no_text, fused_forecast_described]

# An axis left out has its default: 10 unfused bins, discrete, time tokens, native codes, everyone, windowed.
arms:
  deciles_unfused: {bins: 10, recipe: packed}
  deciles_fused: {bins: 10, fused: true, recipe: packed}
  ventiles_unfused: {bins: 20, recipe: packed}
  ventiles_fused: {bins: 20, fused: true, recipe: packed}
  ventiles_5_10_5_unfused: {bins: 20, anchoring: [5, 10, 5], recipe: packed}
  ventiles_5_10_5_fused: {bins: 20, anchoring: [5, 10, 5], fused: true, recipe: packed}
  trentiles_unfused: {bins: 30, recipe: packed}
  trentiles_fused: {bins: 30, fused: true, recipe: packed}
  trentiles_10_10_10_unfused: {bins: 30, anchoring: [10, 10, 10], recipe: packed}
  trentiles_10_10_10_fused: {bins: 30, anchoring: [10, 10, 10], fused: true, recipe: packed}
  centiles_unfused: {bins: 100, recipe: packed}
  centiles_fused: {bins: 100, fused: true, recipe: packed}

  discrete_none: {encoder: discrete, time: order}
  discrete_tt: {encoder: discrete, time: tokens}
  discrete_rope: {encoder: discrete, time: rope}
  soft_none: {encoder: soft, time: order}
  soft_tt: {encoder: soft, time: tokens}
  soft_rope: {encoder: soft, time: rope}
  xval_none: {encoder: xval, time: order}
  xval_tt: {encoder: xval, time: tokens}
  xval_rope: {encoder: xval, time: rope}
  xval_affine_none: {encoder: xval_affine, time: order}
  xval_affine_tt: {encoder: xval_affine, time: tokens}
  xval_affine_rope: {encoder: xval_affine, time: rope}

  meds: {cohort: icu, families: [lab, vital], time: rope, code_map: native}
  mapped: {cohort: icu, families: [lab, vital], time: rope, code_map: mapped}
  randomized: {cohort: icu, families: [lab, vital], time: rope, code_map: randomized}
  freqmatched: {cohort: icu, families: [lab, vital], time: rope, code_map: freqmatched}
  mapped_curated: {cohort: icu, families: [lab, vital], time: rope, code_map: mapped_curated}

  deciles_fused_windowed: {bins: 10, fused: true}
  deciles_unfused_wide: {bins: 10, recipe: packed, as_large_as: deciles_fused}

  meds_fused: {cohort: icu, families: [lab, vital], time: rope, fused: true}
  soft_fused: {cohort: icu, families: [lab, vital], time: rope, fused: true, encoder: soft}
  meds_xval: {cohort: icu, families: [lab, vital], time: rope, encoder: xval_affine}
  xval_by_code: {cohort: icu, families: [lab, vital], time: rope, encoder: xval_by_code}
  rope_10min: {cohort: icu, families: [lab, vital], time: rope, minutes_per_position: 10}
  rope_hours: {cohort: icu, families: [lab, vital], time: rope, minutes_per_position: 60}

  unfused_time_tokens: {recipe: batched}
  fused_time_tokens: {recipe: batched, fused: true}
  fused_ventiles: {recipe: batched, fused: true, bins: 20}

  unfused_next_token: {recipe: batched, time: rope}
  fused_next_token: {recipe: batched, time: rope, fused: true}
  fused_forecast: {recipe: batched, time: rope, fused: true, objective: forecast}
  fused_forecast_no_text: {recipe: batched, time: rope, fused: true, objective: forecast, text_results: false}
  fused_forecast_described: {recipe: batched, time: rope, fused: true, objective: forecast, code_embeddings: descriptions}
  timestamps_forecast: {recipe: batched, time: rope, encoder: direction, positions: timestamps, objective: forecast}
  summary_next_token: {recipe: batched, time: rope, encoder: direction, positions: timestamps, carry: summary}
  summary_forecast: {recipe: batched, time: rope, encoder: direction, positions: timestamps, carry: summary, objective: forecast}
  summary_forecast_long:
    {recipe: batched, time: rope, encoder: direction, positions: timestamps, carry: summary, objective: forecast, budget: {epochs: 4}}
  summary_forecast_history:
    {recipe: batched, time: rope, encoder: direction, positions: timestamps, carry: summary, objective: forecast, history: patient}
  blind_forecast: {recipe: batched, time: rope, encoder: blind, positions: timestamps, carry: summary, objective: forecast}

# Concepts such as potassium get their codes and units from the site file.
outcomes:
  mortality: {title: Hospital mortality, family: death_and_stay, kind: death, primary: true}
  long_stay: {title: Hospital stay over 7 days, family: death_and_stay, kind: stay, over_hours: 168, primary: true}
  icu_admission: {title: ICU admission, family: death_and_stay, kind: onset, concept: icu_admission, primary: true}
  long_icu_stay: {title: ICU stay over 48 hours, family: death_and_stay, kind: stay, between: [icu_admission, icu_discharge], over_hours: 48, primary: true}
  imv: {title: Invasive ventilation, family: treatments, kind: onset, concept: ventilation, primary: true}
  vasopressor: {title: Vasopressor, family: treatments, kind: onset, concept: vasopressor}
  crrt: {title: CRRT, family: treatments, kind: onset, concept: crrt}
  hemodialysis: {title: Hemodialysis, family: treatments, kind: onset, concept: hemodialysis}
  hyperkalemia: {title: Hyperkalemia, family: labs, kind: threshold, any_of: [potassium >= 6.5]}
  severe_hypokalemia: {title: Severe hypokalemia, family: labs, kind: threshold, any_of: [potassium < 2.5]}
  severe_anemia: {title: Severe anemia, family: labs, kind: threshold, any_of: [hemoglobin < 7]}
  hypoglycemia: {title: Hypoglycemia, family: labs, kind: threshold, any_of: [glucose < 54]}
  profound_hyponatremia: {title: Profound hyponatremia, family: labs, kind: threshold, any_of: [sodium < 120]}
  severe_hypernatremia: {title: Severe hypernatremia, family: labs, kind: threshold, any_of: [sodium >= 160]}
  tachycardia: {title: Tachycardia, family: vitals, kind: threshold, any_of: [heart_rate >= 130]}
  severe_hypertension: {title: Severe hypertension, family: vitals, kind: threshold, any_of: [sbp >= 180, dbp >= 120]}
  hypotension: {title: Hypotension, family: vitals, kind: threshold, any_of: [map < 65, sbp < 90]}

  los_hours: {title: Length of stay, family: death_and_stay, kind: stay, primary: true}
  peak_creatinine: {title: Peak creatinine, family: labs, kind: max, concept: creatinine}
  min_hemoglobin: {title: Lowest hemoglobin, family: labs, kind: min, concept: hemoglobin}
  peak_potassium: {title: Peak potassium, family: labs, kind: max, concept: potassium}
  min_potassium: {title: Lowest potassium, family: labs, kind: min, concept: potassium}
  min_glucose: {title: Lowest glucose, family: labs, kind: min, concept: glucose}
  min_sodium: {title: Lowest sodium, family: labs, kind: min, concept: sodium}
  max_sodium: {title: Peak sodium, family: labs, kind: max, concept: sodium}
  peak_troponin: {title: Peak troponin, family: labs, kind: max, concept: troponin}
  peak_bnp: {title: Peak BNP, family: labs, kind: max, concept: bnp}
  max_heart_rate: {title: Peak heart rate, family: vitals, kind: max, concept: heart_rate}
  max_sbp: {title: Peak systolic pressure, family: vitals, kind: max, concept: sbp}
  max_dbp: {title: Peak diastolic pressure, family: vitals, kind: max, concept: dbp}

# ---- Clinical notes: `snakemake notes`. See docs/notes.md. ----

notes: synthetic
notes_labels: null
notes_bert: google/bert_uncased_L-2_H-128_A-2
notes_cut_hours: null
notes_experiments: [models]

# A task that the notes can't support is skipped.
notes_tasks:
  mortality: {title: In-hospital mortality, labels: death, segment_hours: 2}
  phenotypes: {title: Phenotypes, labels: phenotypes}
  own: {title: Given labels, labels: file}
  hypertension: {title: Hypertension, labels: phenotypes, outcomes: [hypertension]}
  hypertension_from_summary:
    {title: Hypertension, labels: phenotypes, outcomes: [hypertension], discharge_summary_only: true}

notes_experiment_definitions:
  models:
    title: Models of notes
    tasks: [mortality, phenotypes, own]
    reference: htn
    arms: [htn, bertlstm, han, bigbird, tfidf]
  input_lengths:
    title: Input lengths
    tasks: [hypertension, own]
    reference: htn_l2
    arms: [htn_l2, documents_34, documents_16, sentences_85, sentences_37, wordpieces_128, wordpieces_32, wordpieces_22]
  bert_sizes:
    title: BERT sizes, each at its longest input
    tasks: [hypertension, own]
    reference: tiny_longest
    arms: [tiny_longest, mini_longest, small_longest, medium_longest, base_six]
  bert_last_six:
    title: BERT sizes on the last six documents
    tasks: [hypertension, own]
    reference: tiny_six
    arms: [tiny_six, mini_six, small_six, medium_six, base_six]
  bert_summary:
    title: BERT sizes on the discharge summary
    tasks: [hypertension_from_summary]
    reference: tiny_one
    arms: [tiny_one, mini_one, small_one, medium_one, base_one]
  encoder:
    title: Layers, pooling, positions and segmentation
    tasks: [hypertension, own]
    reference: htn_l2
    arms: [htn_l2, htn, htn_l4, htn_l6, htn_l8, pool_first, pool_mean, pool_max, no_positions, no_segmentation]
  allocation:
    title: Depth over words or over sentences and documents
    tasks: [hypertension, own]
    reference: htn_l8
    arms: [htn_l8, mini_l1]

# A key left out has its default: htn on notes_bert, 22 documents of 50 sentences of 64 wordpieces, 1 layer, mean_max.
notes_arms:
  htn: {model: htn}
  bertlstm: {model: bertlstm}
  han: {model: han}
  bigbird: {model: bigbird}
  tfidf: {model: tfidf}

  htn_l2: {layers: 2}
  htn_l4: {layers: 4}
  htn_l6: {layers: 6}
  htn_l8: {layers: 8}
  pool_first: {layers: 2, pooling: first}
  pool_mean: {layers: 2, pooling: mean}
  pool_max: {layers: 2, pooling: max}
  no_positions: {layers: 2, positions: false}
  no_segmentation: {layers: 2, segmentation: false}

  documents_34: {layers: 2, documents: 34}
  documents_16: {layers: 2, documents: 16}
  sentences_85: {layers: 2, sentences: 85}
  sentences_37: {layers: 2, sentences: 37}
  wordpieces_128: {layers: 2, wordpieces: 128}
  wordpieces_32: {layers: 2, wordpieces: 32}
  wordpieces_22: {layers: 2, wordpieces: 22}

  tiny_longest: {layers: 2, documents: 50, sentences: 75, wordpieces: 128}
  mini_longest: {layers: 2, documents: 40, sentences: 60, bert: google/bert_uncased_L-4_H-256_A-4}
  small_longest: {layers: 2, documents: 25, bert: google/bert_uncased_L-4_H-512_A-8}
  medium_longest: {layers: 2, documents: 12, bert: google/bert_uncased_L-8_H-512_A-8}
  tiny_six: {layers: 2, documents: 6}
  mini_six: {layers: 2, documents: 6, bert: google/bert_uncased_L-4_H-256_A-4}
  small_six: {layers: 2, documents: 6, bert: google/bert_uncased_L-4_H-512_A-8}
  medium_six: {layers: 2, documents: 6, bert: google/bert_uncased_L-8_H-512_A-8}
  base_six: {layers: 2, documents: 6, bert: google-bert/bert-base-uncased}
  tiny_one: {layers: 2, documents: 1}
  mini_one: {layers: 2, documents: 1, bert: google/bert_uncased_L-4_H-256_A-4}
  small_one: {layers: 2, documents: 1, bert: google/bert_uncased_L-4_H-512_A-8}
  medium_one: {layers: 2, documents: 1, bert: google/bert_uncased_L-8_H-512_A-8}
  base_one: {layers: 2, documents: 1, bert: google-bert/bert-base-uncased}
  mini_l1: {layers: 1, bert: google/bert_uncased_L-4_H-256_A-4}

notes_phenotypes:
  hypertension: {title: Essential hypertension, icd9: "4019", course: chronic}
  coronary_atherosclerosis: {title: Coronary atherosclerosis, icd9: "41401", course: chronic}
  atrial_fibrillation: {title: Atrial fibrillation, icd9: "42731", course: mixed}
  heart_failure: {title: Congestive heart failure, icd9: "4280", course: mixed}
  hyperlipidemia: {title: Hyperlipidemia, icd9: "2724", course: chronic}
  respiratory_failure: {title: Acute respiratory failure, icd9: "51881", course: acute}
  hypercholesterolemia: {title: Pure hypercholesterolemia, icd9: "2720", course: chronic}
  reflux: {title: Esophageal reflux, icd9: "53081", course: chronic}
  pneumonia: {title: Pneumonia, icd9: "486", course: mixed}
  airway_obstruction: {title: Chronic airway obstruction, icd9: "496", course: chronic}
