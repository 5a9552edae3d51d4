"""Plan a transfer: find the dataset that frozen arms are applied to, and check that it suits them."""

from collections.abc import Sequence
from pathlib import Path

from repbench.config.site import Site
from repbench.errors import RepbenchError
from repbench.pipeline.planning.datasets import Dataset, meds_files, resolve
from repbench.pipeline.planning.events import Plan
from repbench.sources.registry import locate


def transfer_dataset(plan: Plan, config_folder: Path, search_from: Sequence[Path]) -> Dataset | None:
    """The dataset that `transfer_data` names, or None if it is not set."""
    settings = plan.settings
    if not settings.transfer_data:
        return None
    try:
        source = locate(resolve(settings.transfer_data, search_from), settings.encoding)
        second = Dataset.from_source(
            source, meds_files(source), settings.transfer_site, config_folder, search_from, settings.encoding
        )
    except RepbenchError as error:
        raise RepbenchError(f"In transfer_data or transfer_site: {error}") from None
    if source.folder == plan.source.folder:
        raise RepbenchError(f"transfer_data: {source.folder} is the data that the arms train on. Give another dataset.")
    if not plan.transfer_arms:
        causes = "; ".join(sorted({plan.skipped[arm] for arm in settings.transfer_arms}))
        raise RepbenchError(f"transfer_arms: {plan.data_name} supports none of them: {causes}. Choose others.")
    for arm in plan.transfer_arms:
        if settings.arms[arm].history == "patient":
            raise RepbenchError(
                f"transfer_arms: {arm} reads whole histories, and a transfer compares admissions. Choose another, or "
                "export it and use `repbench predict` at the second site."
            )
        read = set(settings.arms[arm].families or ()) & set(plan.site.coding.families)
        if missing := sorted(read - set(second.site.coding.families)):
            raise RepbenchError(
                f"transfer_site: {second.site_name} has no family {', '.join(missing)}, which the arm {arm} reads. "
                "Give the families the names that they have at the first site."
            )
    concepts = {name for outcome in settings.outcomes.values() for name in outcome.concepts}
    _check_label_units(plan.site, second.site, concepts)
    return second


def _check_label_units(first: Site, second: Site, concepts: set[str]) -> None:
    """Refuse a concept whose unit differs between the sites, since thresholds and labels are in that unit."""
    for name in sorted(concepts & set(first.concepts) & set(second.concepts)):
        one, other = first.concepts[name], second.concepts[name]
        if one.differs_in_unit(other):
            raise RepbenchError(
                f"transfer_site: the concept {name} is in {other.unit} there and in {one.unit} at the first site, so "
                f"their labels would differ in meaning. List {one.unit} with the factor 1, and convert the others."
            )
