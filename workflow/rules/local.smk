# The quick rules, which run where Snakemake does.
for name in [
    "phantoms",
    "describe",
    "split",
    "admit",
    "cohorts",
    "check_page",
    "statistics",
    "link",
    "gather",
    "select",
    "tune",
    "evaluate",
    "export",
    "report",
]:

    rule:
        name:
            name
        input:
            inputs(name),
        output:
            **outputs(name),
        log:
            log_file(name),
        priority: int(name == "cohorts")  # its warnings should come before any training
        localrule: True
        conda:
            ENVIRONMENT
        params:
            job=job_file(name),
        shell:
            RUN_JOB


# Only once these have run is it known whether a finished run fits.
for name in ["cache_minmax", "cache_zscore", "fetch_weights"]:

    checkpoint:
        name:
            name
        input:
            inputs(name),
        output:
            **outputs(name),
        log:
            log_file(name),
        localrule: True
        conda:
            ENVIRONMENT
        params:
            job=job_file(name),
        shell:
            RUN_JOB


rule track:
    input:
        inputs("track"),
    output:
        **outputs("track"),
        # `update` keeps the database through reruns, yet has it rebuilt when it is deleted.
        database=[update(path) for path in call.database()],
    log:
        log_file("track"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=job_file("track"),
    shell:
        RUN_JOB
