rule phantoms:
    output:
        sheet="results/synthetic/{hospital}/sheet.csv",
        readers="results/synthetic/{hospital}/readers.csv",
        images=directory("results/synthetic/{hospital}/images"),
    log:
        "results/logs/synthetic/{hospital}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=lambda w: plan.config.hospitals[w.hospital].synthetic.model_dump_json(),
        folder=subpath(output.sheet, parent=True),
        code=code("phantoms"),
    shell:
        "lesionflow phantoms --settings {params.settings:q} --folder {params.folder:q} 2>&1 | tee {log:q}"


rule index:
    input:
        lambda w: plan.made_sheets([w.hospital]),
    output:
        images="results/hospitals/{hospital}/images.parquet",
    log:
        "results/logs/hospitals/{hospital}/index.log",
    conda:
        ENVIRONMENT
    threads: 4
    resources:
        mem_mb=lambda w, attempt: sizing.reading_megabytes(
            plan.file_count([w.hospital]), 1, attempt
        ),
        runtime=lambda w, attempt: sizing.reading_minutes(plan.file_count([w.hospital]), attempt),
    params:
        settings=lambda w: plan.index_settings(w.hospital),
        files=lambda w: plan.state(w.hospital),
        code=code("index"),
    shell:
        "lesionflow index --sources live --name {wildcards.hospital} --settings {params.settings:q} --threads {threads}"
        " --images {output.images:q} 2>&1 | tee {log:q}"


rule describe:
    input:
        images=rules.index.output.images,
    output:
        table="results/hospitals/{hospital}/index.parquet",
    log:
        "results/logs/hospitals/{hospital}/describe.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=lambda w: plan.config.hospitals[w.hospital].model_dump_json(),
        columns=lambda w: plan.columns_in_use(w.hospital),
        code=code("describe"),
    shell:
        "lesionflow describe --sources live --settings {params.settings:q} --columns {params.columns:q}"
        " --images {input.images:q} --index {output.table:q} 2>&1 | tee {log:q}"


rule decode:
    input:
        images=rules.index.output.images,
    output:
        folder=directory("results/hospitals/{hospital}/decoded/{geometry}"),
    log:
        "results/logs/hospitals/{hospital}/decoded/{geometry}.log",
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        mem_mb=lambda w, threads, attempt: sizing.reading_megabytes(
            plan.file_count([w.hospital]), threads, attempt
        ),
        runtime=lambda w, attempt: sizing.reading_minutes(plan.file_count([w.hospital]), attempt),
    params:
        settings=lambda w: plan.geometries[w.geometry].model_dump_json(),
        code=code("decode"),
    shell:
        "lesionflow decode --settings {params.settings:q} --threads {threads} --images {input.images:q}"
        " --folder {output.folder:q} 2>&1 | tee {log:q}"
