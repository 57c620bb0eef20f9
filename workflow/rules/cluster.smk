# The rules that a cluster runs as jobs, and what each asks for.
rule index:
    input:
        inputs("index"),
    output:
        **outputs("index"),
    log:
        log_file("index"),
    conda:
        ENVIRONMENT
    threads: 4
    resources:
        mem_mb=lambda w, attempt: sizing.reading_megabytes(
            plan.file_count([w.hospital]), 1, attempt
        ),
        runtime=lambda w, attempt: sizing.reading_minutes(plan.file_count([w.hospital]), attempt),
    params:
        job=job_file("index"),
    shell:
        RUN_JOB


rule decode:
    input:
        inputs("decode"),
    output:
        **outputs("decode"),
    log:
        log_file("decode"),
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        mem_mb=lambda w, threads, attempt: sizing.reading_megabytes(
            plan.file_count([w.hospital]), threads, attempt
        ),
        runtime=lambda w, attempt: sizing.reading_minutes(plan.file_count([w.hospital]), attempt),
    params:
        job=job_file("decode"),
    shell:
        RUN_JOB


rule train:
    input:
        inputs("train"),
    output:
        **outputs("train"),
    log:
        log_file("train"),
    conda:
        ENVIRONMENT
    threads: 4
    resources:
        gpu=plan.config.compute.gpus,
        mem_mb=network_request(sizing.network_megabytes),
        runtime=network_request(sizing.network_minutes),
    params:
        job=job_file("train"),
    shell:
        RUN_JOB


rule predict:
    input:
        inputs("predict"),
    output:
        **outputs("predict"),
    log:
        log_file("predict"),
    conda:
        ENVIRONMENT
    threads: 4
    resources:
        gpu=plan.config.compute.gpus,
        mem_mb=network_request(sizing.network_megabytes),
        runtime=network_request(sizing.network_minutes),
    params:
        job=job_file("predict"),
    shell:
        RUN_JOB


rule explain:
    input:
        inputs("explain"),
    output:
        **outputs("explain"),
    log:
        log_file("explain"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=lambda w, attempt: 6000 * attempt,
        runtime=lambda w, attempt: 20 * attempt,
    params:
        job=job_file("explain"),
    shell:
        RUN_JOB
