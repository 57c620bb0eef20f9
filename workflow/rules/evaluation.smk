rule select:
    input:
        runs=lambda w: plan.run_files(w.study, "run.json"),
    output:
        selection="results/studies/{study}/selection.csv",
    log:
        "results/logs/studies/{study}/selection.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        code=code("select"),
    shell:
        "lesionflow select --runs {input.runs:q} --selection {output.selection:q} 2>&1 | tee {log:q}"


rule gather:
    input:
        parts=lambda w: plan.predictions(w.study),
    output:
        predictions="results/studies/{study}/predictions.parquet",
    log:
        "results/logs/studies/{study}/predictions.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        code=code("gather"),
    shell:
        "lesionflow gather --parts {input.parts:q} --predictions {output.predictions:q} 2>&1 | tee {log:q}"


rule evaluate:
    input:
        cases=rules.cohorts.output.cases,
        selection=rules.select.output.selection,
        predictions=rules.gather.output.predictions,
        runs=lambda w: plan.run_files(w.study, "run.json"),
        folds=lambda w: plan.folds(w.study, "predictions.parquet"),
        fold_selections=lambda w: plan.folds(w.study, "selection.csv"),
        rivals=lambda w: plan.rivals(w.study, "predictions.parquet"),
        rival_selections=lambda w: plan.rivals(w.study, "selection.csv"),
    output:
        metrics="results/studies/{study}/metrics.csv",
        evaluation="results/studies/{study}/evaluation.json",
    log:
        "results/logs/studies/{study}/metrics.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=lambda w: plan.description(w.study),
        files=lambda w: plan.readers_state(w.study),
        folder=subpath(output.metrics, parent=True),
        code=code("evaluate"),
    shell:
        "lesionflow evaluate --sources live --settings {params.settings:q} --folder {params.folder:q} --runs {input.runs:q}"
        " --folds {input.folds:q} --rivals {input.rivals:q} 2>&1 | tee {log:q}"
