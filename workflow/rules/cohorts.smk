rule split:
    input:
        decoded=lambda w: plan.decoded(w.study, [DEVELOPMENT]),
        like=lambda w: plan.like(w.study, DEVELOPMENT),
    output:
        members="results/studies/{study}/parts/development/members.parquet",
        rows="results/studies/{study}/parts/development/rows.parquet",
        duplicates="results/studies/{study}/parts/development/duplicates.parquet",
    log:
        "results/logs/studies/{study}/parts/development.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=lambda w: plan.split_settings(w.study),
        files=lambda w: plan.split_state(w.study),
        folder=subpath(output.members, parent=True),
        code=code("split"),
    shell:
        "lesionflow split --sources live --settings {params.settings:q} --decoded {input.decoded:q} --like {input.like:q}"
        " --folder {params.folder:q} 2>&1 | tee {log:q}"


rule admit:
    input:
        decoded=lambda w: plan.decoded(w.study, plan.parts_through(w.study, w.cohort)),
        earlier=lambda w: plan.members(w.study, plan.parts_through(w.study, w.cohort)[:-1]),
        like=lambda w: plan.like(w.study, f"external.{w.cohort}"),
    output:
        members="results/studies/{study}/parts/external.{cohort}/members.parquet",
        rows="results/studies/{study}/parts/external.{cohort}/rows.parquet",
        duplicates="results/studies/{study}/parts/external.{cohort}/duplicates.parquet",
    log:
        "results/logs/studies/{study}/parts/external.{cohort}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=lambda w: plan.admit_settings(w.study, f"external.{w.cohort}"),
        folder=subpath(output.members, parent=True),
        code=code("admit"),
    shell:
        "lesionflow admit --sources live --settings {params.settings:q} --cohort {wildcards.cohort}"
        " --decoded {input.decoded:q} --earlier {input.earlier:q} --like {input.like:q}"
        " --folder {params.folder:q} 2>&1 | tee {log:q}"


rule cohorts:
    input:
        rows=lambda w: plan.part_files(w.study, "rows.parquet"),
        duplicates=lambda w: plan.part_files(w.study, "duplicates.parquet"),
    output:
        cohorts="results/studies/{study}/cohorts.parquet",
        exclusions="results/studies/{study}/exclusions.csv",
        equipment="results/studies/{study}/equipment.csv",
        audit="results/studies/{study}/audit.json",
        cases="results/studies/{study}/private/cases.parquet",
    log:
        "results/logs/studies/{study}/cohorts.log",
    priority: 1  # its warnings should come before any training
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=lambda w: plan.cataloguing(w.study),
        folder=subpath(output.cohorts, parent=True),
        code=code("cohorts"),
    shell:
        "lesionflow cohorts --sources live --settings {params.settings:q} --rows {input.rows:q}"
        " --duplicates {input.duplicates:q} --folder {params.folder:q} 2>&1 | tee {log:q}"


rule check_page:
    input:
        rows=lambda w: plan.part_files(w.study, "rows.parquet"),
        duplicates=lambda w: plan.part_files(w.study, "duplicates.parquet"),
        decoded=lambda w: plan.decoded(w.study, plan.parts(w.study)),
        audit=rules.cohorts.output.audit,
    output:
        page="results/studies/{study}/private/check.html",
    log:
        "results/logs/studies/{study}/private/check.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=lambda w: plan.cataloguing(w.study),
        image_size=lambda w: plan.studies[w.study].training.image_size,
        code=code("check-page"),
    shell:
        "lesionflow check-page --sources live --settings {params.settings:q} --name {wildcards.study}"
        " --image-size {params.image_size} --rows {input.rows:q} --duplicates {input.duplicates:q}"
        " --decoded {input.decoded:q} --audit {input.audit:q} --page {output.page:q}"
        " 2>&1 | tee {log:q}"


rule check:
    input:
        plan.check_outputs(),
    localrule: True
