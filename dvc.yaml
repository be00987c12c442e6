# Coarse stages around Snakemake, which holds the DAG. `dvc_results` in params.yaml picks the scale.
stages:
  fetch:
    cmd: DENN_UNDER_DVC=1 snakemake sources --config folder=${dvc_results}
    deps: [datasets, src/denn]
    params:
      - params.yaml:
    outs:
      # Without `persist`, DVC would delete a stage's outputs before it runs the stage.
      - data/raw: &persistent {persist: true}

  train:
    cmd: DENN_UNDER_DVC=1 snakemake export --config folder=${dvc_results}
    # Snakemake decides what is missing. DVC could take an incomplete export for a current one.
    always_changed: true
    deps: [data/raw]
    outs:
      # Links to the finished runs. DVC may delete from it, so it never tracks results/runs.
      - results/.export: *persistent

  report:
    cmd: DENN_UNDER_DVC=1 snakemake --config folder=${dvc_results}
    deps: [results/.export, results/reference/runs, src/denn]
    params:
      - params.yaml:
    metrics:
      - ${dvc_results}/metrics.json: *persistent
    outs:
      - ${dvc_results}/.stamps: *persistent
      - ${dvc_results}/claims.json: *persistent
      - ${dvc_results}/report.html: *persistent
      - ${dvc_results}/figA2.pdf: *persistent
      - ${dvc_results}/figA2.png: *persistent
      - ${dvc_results}/figA2.csv: *persistent
      - ${dvc_results}/figA3.pdf: *persistent
      - ${dvc_results}/figA3.png: *persistent
      - ${dvc_results}/figA3.csv: *persistent
      - ${dvc_results}/figA4.pdf: *persistent
      - ${dvc_results}/figA4.png: *persistent
      - ${dvc_results}/figA4.csv: *persistent
      - ${dvc_results}/figA5.pdf: *persistent
      - ${dvc_results}/figA5.png: *persistent
      - ${dvc_results}/figA5.csv: *persistent
      - ${dvc_results}/figA6.pdf: *persistent
      - ${dvc_results}/figA6.png: *persistent
      - ${dvc_results}/figA6.csv: *persistent
      - ${dvc_results}/figA7.pdf: *persistent
      - ${dvc_results}/figA7.png: *persistent
      - ${dvc_results}/figA7.csv: *persistent
      - ${dvc_results}/figA8.pdf: *persistent
      - ${dvc_results}/figA8.png: *persistent
      - ${dvc_results}/figA8.csv: *persistent
      - ${dvc_results}/figA9.pdf: *persistent
      - ${dvc_results}/figA9.png: *persistent
      - ${dvc_results}/figA9.csv: *persistent
      - ${dvc_results}/figA10.pdf: *persistent
      - ${dvc_results}/figA10.png: *persistent
      - ${dvc_results}/figA10.csv: *persistent
      - ${dvc_results}/figA11.pdf: *persistent
      - ${dvc_results}/figA11.png: *persistent
      - ${dvc_results}/figA11.csv: *persistent
      - ${dvc_results}/figA12.pdf: *persistent
      - ${dvc_results}/figA12.png: *persistent
      - ${dvc_results}/figA12.csv: *persistent
      - ${dvc_results}/figA13.pdf: *persistent
      - ${dvc_results}/figA13.png: *persistent
      - ${dvc_results}/figA13.csv: *persistent
      - ${dvc_results}/figA14.pdf: *persistent
      - ${dvc_results}/figA14.png: *persistent
      - ${dvc_results}/figA14.csv: *persistent
      - ${dvc_results}/transitions_trained.pdf: *persistent
      - ${dvc_results}/transitions_trained.png: *persistent
      - ${dvc_results}/transitions_trained.csv: *persistent
      - ${dvc_results}/fairness.pdf: *persistent
      - ${dvc_results}/fairness.png: *persistent
      - ${dvc_results}/fairness.csv: *persistent
      - ${dvc_results}/tableA1.pdf: *persistent
      - ${dvc_results}/tableA1.png: *persistent
      - ${dvc_results}/tableA1.csv: *persistent
      - ${dvc_results}/tableA1.md: *persistent
      - ${dvc_results}/tableA1.tex: *persistent

plots:
  - ${dvc_results}/tableA1.csv: {template: scatter, x: paper_denn, y: denn}
  - ${dvc_results}/figA2.png
  - ${dvc_results}/figA3.png
  - ${dvc_results}/figA4.png
  - ${dvc_results}/figA5.png
  - ${dvc_results}/figA6.png
  - ${dvc_results}/figA7.png
  - ${dvc_results}/figA8.png
  - ${dvc_results}/figA9.png
  - ${dvc_results}/figA10.png
  - ${dvc_results}/figA11.png
  - ${dvc_results}/figA12.png
  - ${dvc_results}/figA13.png
  - ${dvc_results}/figA14.png
  - ${dvc_results}/transitions_trained.png
  - ${dvc_results}/fairness.png
