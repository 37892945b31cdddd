"""Compares a site's weights with their sources."""

from collections.abc import Mapping
from dataclasses import replace

from ..bases.merge import merged
from ..families.opening import base_of_site
from ..formats.site import Site, SiteAdapter
from ..formats.weight_deltas import Adaptation
from .originals import Originals
from .pack_check import check_adapter, check_base
from .report import Check


def check_sources(site: Site, originals: Originals, layers: Mapping[str, tuple[Adaptation, str]]) -> list[Check]:
    if originals.base:
        checks = [check_base("base", site.open(site.base), originals.base.contents())]
    else:
        checks = [Check("pack", "base", "unchecked", originals.base_absent)]
    for adapter in site.adapters:
        if adapter.name in layers:
            checks.append(check_adapter(adapter.name, site.open(adapter), *layers[adapter.name]))
        else:
            checks.append(Check("pack", adapter.name, "unchecked", originals.adapters_absent[adapter.name]))
        if adapter.merged:
            checks.append(_check_merged(site, adapter, originals, layers.get(adapter.name, (None, ""))[0]))
    return checks


def _check_merged(site: Site, adapter: SiteAdapter, originals: Originals, source: Adaptation | None) -> Check:
    subject = f"{adapter.name} merged"
    if not (adapter.merged and originals.base and source):
        return Check("pack", subject, "unchecked", originals.why_incomplete)
    folder = site.open(adapter.merged)
    base = base_of_site(site) if folder.manifest.flag("against_packed_base") else originals.base
    wanted = merged(base, source.layers, source.layers.__getitem__, source.deltas, adapter.strength)
    # The site's base may have been written without a part that its merged copies have.
    wanted = replace(wanted, tensors=originals.base.tensors | wanted.tensors)
    return check_base(subject, folder, wanted, slack=1e-5)
