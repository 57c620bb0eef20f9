# The quick rules. They run where Snakemake does, unless the data make one heavy.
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
        localrule: sizing.is_light(plan, name)
        conda:
            ENVIRONMENT
        threads: sizing.auditing_threads(plan, name)
        resources:
            **({} if sizing.is_light(plan, name) else request(sizing.summarising)),
        params:
            **job_parameters(name),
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
        localrule: sizing.is_light(plan, name)
        conda:
            ENVIRONMENT
        resources:
            **({} if sizing.is_light(plan, name) else request(sizing.summarising)),
        params:
            **job_parameters(name),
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
        **job_parameters("track"),
    shell:
        RUN_JOB
