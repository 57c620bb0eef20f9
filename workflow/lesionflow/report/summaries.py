"""The sentences that sum results up."""

from lesionflow.config.study import Study
from lesionflow.report.wording import cohort_name, estimate_text, overall
from lesionflow.schema.results import ReaderStudy, Results


def opening(results: Results, study: Study) -> str:
    model, findings = results["headline"], []
    independent = [cohort for cohort in results["cohorts"] if cohort != "validation"]
    for cohort in independent or ["validation"]:
        [row] = overall(results["tables"]["metrics"], cohort=cohort, model=model, metric="auc")
        findings.append(f"{estimate_text(row)} on {cohort_name(cohort)}, {row['n']} cases")
    kind = "an AUC" if len(results["classes"]) == 2 else "a macro AUC"
    sentence = f"{model} reached {kind} (95% interval) of {'; and '.join(findings)}."
    if not independent:
        return (
            "There is no independent estimate of performance: this study has neither test nor "
            f"external cases. {sentence} That cohort chose the epoch and the seed, "
            "so the figure is optimistic."
        )
    return sentence + ("" if study.external else " There is no external cohort.")


def reading_summary(study: ReaderStudy, cohort: str) -> str:
    text = f"On {cohort_name(cohort)}, {study['cases']} cases were read by every reader."
    if study["left_out"]:
        text += f" {study['left_out']} other entries of the readers' sheet were left out,"
        text += " as not read by all or not test or external cases."
    if study["kappa"]:
        text += (
            f" Fleiss' kappa was {estimate_text(study['kappa'])}, "
            "with a patient-bootstrap interval."
            f" The panel is the majority vote; its {study['ties']} ties went to the most"
            " experienced reader among those who voted for a tied class, "
            "then to the first by name."
        )
    if years := study["experience"]:
        text += " Years of experience: " + "; ".join(f"{k}, {v:g}" for k, v in years.items()) + "."
    return text
