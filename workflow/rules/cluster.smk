# The slow rules: their threads, their GPUs, and their sizes. On little data, some skip the queue.
GPUS = plan.config.compute.gpus

for name, threads, gpus, size in [
    ("index", 4, 0, sizing.indexing),
    ("decode", sizing.DECODING_THREADS, 0, sizing.decoding),
    ("finder", 4, GPUS, sizing.training_finder),
    ("find", sizing.DECODING_THREADS, GPUS, sizing.finding),
    ("train", 4, GPUS, sizing.training),
    ("predict", 4, GPUS, sizing.scoring),
    ("predict_drawn", sizing.DECODING_THREADS, GPUS, sizing.finding),
    ("explain", 1, 0, sizing.explaining),
    ("doctor", 4, GPUS, sizing.examining),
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
        localrule: sizing.is_light(plan, name)
        conda:
            ENVIRONMENT
        threads: threads
        resources:
            **request(size),
            gpu=gpus,
        params:
            **job_parameters(name),
        shell:
            RUN_JOB
