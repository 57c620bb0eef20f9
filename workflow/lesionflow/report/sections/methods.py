"""The methods, up to the choice of a model. A sentence appears only if what it says was done."""

from lesionflow.catalog import MODALITY, architecture
from lesionflow.config.training import Training
from lesionflow.report.blocks import Block, Heading, Paragraph
from lesionflow.report.facts import Facts
from lesionflow.report.findings import without_ids
from lesionflow.report.names import VIEWS
from lesionflow.report.sections.finding import finder_methods
from lesionflow.report.sections.selection import selection
from lesionflow.report.sections.summary import outcome
from lesionflow.report.wording import TO_AUTHORS, counted, listed, sentences

AUGMENTATIONS = {
    "horizontal_flip": "horizontal flips (probability {:g})",
    "vertical_flip": "vertical flips (probability {:g})",
    "rotation": "rotation within ±{:g}°",
    "scale": "scaling (log factor within ±{:g})",
    "shift": "shifts within ±{:g} of the side",
    "gamma": "gamma (log exponent within ±{:g})",
    "sharpness": "blurring or sharpening (up to {:g})",
    "speckle": "speckle (SD up to {:g})",
    "gain": "gain (log factor within ±{:g})",
    "noise": "noise (SD up to {:g})",
}


def _sources(facts: Facts) -> str:
    study, names, markers = facts.study, facts.names, facts.study.markers
    external = [
        names.hospital(entry.name)
        + (f" (one device of {names.hospital(entry.hospital)})" if entry.device else "")
        for entry in study.external
    ] + [names.hospital(entry.name) for entry in study.remote]
    return sentences(
        f"Development data came from {listed(map(names.hospital, study.development))}.",
        external
        and f"External data came from {listed(external)}, and had no part in training or tuning.",
        "A case is the images that share one label and get one score: those of a lesion, a breast "
        "or a patient, as the data tell them apart.",
        without_ids(facts.audit) and "Without patient ids, each image is a case.",
        f"The outcome was {outcome(facts)}.",
        *(
            f"The class {names.label(name)} was recorded as {' or '.join(values)}."
            for name, values in study.target.classes.items()
            if values != [name]
        ),
        facts.audit["derived_subtypes"]
        and f"Subtypes were derived from markers, with ER positive from {markers.er_cutoff:g}%, "
        f"PR positive from {markers.pr_cutoff:g}% and Ki-67 high from {markers.ki67_cutoff:g}%.",
        facts.audit["inclusion_criteria"] and "Inclusion criteria were applied.",
    )


def _assignment(facts: Facts) -> str:
    split = facts.study.split
    if split.like:
        return f"The cohorts were those of the study {split.like}."
    if split.frozen:
        return "Patients kept the cohorts of a frozen split, and any new ones were split at random."
    if facts.audit["split_from_sheet"]:
        return "The cohorts were given in the clinical sheet."
    by_image = "image where patient ids were lacking, and else by " * facts.audit["split_by_image"]
    strata = "class" + " and hospital" * (len(facts.study.development) > 1)
    test = f"{100 * split.test:g}% for testing, and of the rest " * bool(split.test)
    return (
        f"Development data were split at random by {by_image}patient, stratified by {strata}: "
        f"{test}{100 * split.validation:g}% for internal validation (the tuning set)."
    )


def _cohorts(facts: Facts) -> str:
    study, rotation = facts.study, facts.study.cross_validation
    held_out = rotation and (
        f"of {rotation.folds} folds"
        if rotation.folds
        else ("hospital" if rotation.hold_out == "hospital" else "held-out device")
    )
    different, same = len(study.duplicates.different), len(study.duplicates.same)
    return sentences(
        _assignment(facts),
        study.readers
        and study.readers.hospital in study.development
        and "test" in facts.results["readers"]
        and "The reader study's patients were in the test cohort.",
        held_out
        and f"In cross-validation, each {held_out} was scored by models trained and chosen on "
        "the remaining data, and these scores were pooled.",
        "Identical and near-identical pictures were treated as one patient's.",
        different and f"The authors ruled out {counted(different, 'pair')} of pictures as copies.",
        same and f"The authors marked {counted(same, 'pair')} of pictures as copies.",
    )


def _preprocessing(facts: Facts) -> str:
    study, training = facts.study, facts.study.training
    stored, scaling = training.stored_size, training.normalisation
    steps = [
        "made grey",
        study.crop != "none"
        and f"cropped to a square {1 + 2 * study.margin:g} times the lesion's longer side",
        f"resized to {stored} \N{MULTIPLICATION SIGN} {stored} pixels",
        stored != training.image_size and f"centre-cropped to {training.image_size}",
        f"{'z-scored' if scaling == 'zscore' else 'min-max scaled'} with statistics of each "
        "modality's training images",
        training.per_image_zscore and "then z-scored one by one",
        training.backbone_scaling and "given the mean and deviation that the backbone expects",
    ]
    ranges = training.augmentation.model_dump()
    changes = [words.format(ranges[key]) for key, words in AUGMENTATIONS.items() if ranges[key]]
    return sentences(
        f"Images ({listed(VIEWS[view] for view in study.views)}) were "
        f"{listed(filter(None, steps))}.",
        training.orient_mammograms
        and any(MODALITY[view] == "MG" for view in study.views)
        and "Mammograms were mirrored to face one way.",
        f"Training images were augmented with {listed(changes)}."
        if changes
        else "There was no augmentation.",
        study.missing_views == "keep"
        and "Cases that lacked a view were kept, and the network ignored the absent views.",
        training.drop_views
        and f"In training, each view of a case was hidden with probability {training.drop_views:g}"
        ", though never all.",
        study.crop != "none"
        and (unconfirmed := facts.audit["model_labelled"])
        and f"The outlines of {counted(unconfirmed, 'image')} were model-labelled, and no one "
        "had confirmed them.",
    )


def data_methods(facts: Facts) -> list[Block]:
    return [
        Heading("Data"),
        Paragraph(_sources(facts)),
        Paragraph(
            f"{TO_AUTHORS} state the inclusion criteria." * facts.audit["inclusion_criteria"],
            "warning",
        ),
        Paragraph(_cohorts(facts)),
        Heading("Images"),
        Paragraph(_preprocessing(facts)),
        Paragraph(finder_methods(facts)),
    ]


def _optimisation(training: Training) -> str:
    decay = training.weight_decay
    warmup = f"rose over the first {100 * training.warmup:g}% of the steps, then "
    return sentences(
        "The loss was cross-entropy, without class weights, and the optimiser "
        f"{f'AdamW (weight decay {decay:g})' if decay else 'Adam'} "
        f"at a learning rate of {training.learning_rate:g}.",
        training.schedule == "step"
        and training.epochs > training.step_epochs
        and f"The rate was multiplied by {training.step_factor:g} "
        f"every {counted(training.step_epochs, 'epoch')}.",
        training.schedule == "cosine"
        and f"The rate {warmup * bool(training.warmup)}fell along a cosine.",
        training.layer_decay < 1
        and f"It was scaled by {training.layer_decay:g} for each layer further from the output.",
        training.frozen_blocks
        and f"The backbone's stem and lowest {counted(training.frozen_blocks, 'block')} "
        "were not trained.",
        training.gradient_clip and f"Gradients were clipped to norm {training.gradient_clip:g}.",
    )


def _networks(facts: Facts) -> str:
    study, training, runs = facts.study, facts.study.training, facts.results["runs"]
    designs = [(facts.names.model(model), architecture(model)) for model in study.models]
    described = listed(
        name + f" (backbone {d.backbone})" * (name != d.backbone) for name, d in designs
    )
    hardware = "; ".join(dict.fromkeys(run["hardware"] for run in runs))
    versions = {
        name: " or ".join(dict.fromkeys(run["versions"][key] for run in runs))
        for key, name in {"torch": "PyTorch", "timm": "timm", "lesionflow": "lesionflow"}.items()
    }
    return sentences(
        f"{'The networks were' if len(designs) > 1 else 'The network was'} {described}.",
        f"Starting from {'pretrained' if training.pretrained else 'random'} weights, "
        f"{'each' if len(designs) > 1 else 'it'} was trained for "
        f"{counted(training.epochs, 'epoch')} in batches of {training.batch_size}. "
        "An epoch is one pass over the training cases.",
        *(f"{name} {d.caveat}." for name, d in designs if d.caveat and training.pretrained),
        _optimisation(training),
        f"Training ran in {' or '.join(dict.fromkeys(run['precision'] for run in runs))} "
        f"precision ({hardware.replace(' 1 threads', ' 1 thread')}), "
        f"with {listed(f'{name} {version}' for name, version in versions.items())}.",
    )


def training_methods(facts: Facts) -> list[Block]:
    return [Heading("Training"), Paragraph(_networks(facts)), Paragraph(selection(facts))]
