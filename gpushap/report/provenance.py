"""The section that says how a result was made."""

import json

from gpushap.analysis.survey import Survey
from gpushap.report.parts import Section, Table
from gpushap.results.manifest import Manifest, read_manifest
from gpushap.runtime.storage import Place


def provenance(found: Survey, folder: Place | None) -> Section:
    sample = found.sample
    facts = {
        "Method": sample.method,
        "Standard errors": "none" if sample.error_std is None else "stored with each attribution",
        "Scale": sample.scale or "not recorded",
        "Device": sample.device,
        "Precision": str(sample.values.dtype),
        "Rows": f"{found.n_rows:,}",
        "Features": f"{len(found.ranking):,}",
    }
    if found.unconverged is not None:
        facts["Rows short of the tolerance"] = f"{found.unconverged:,}"
    if folder is not None:
        facts |= _recorded(read_manifest(folder))
    return Section("run", "How the run was made", "", tables=[Table((), list(facts.items()))])


def _recorded(manifest: Manifest) -> dict[str, str]:
    entries = {"gpushap version": manifest.gpushap_version}
    entries |= {name.replace("_", " ").capitalize(): value for name, value in manifest.run.items()}
    entries |= {f"Fingerprint of the {name}": value or "" for name, value in manifest.fingerprints.items()}
    return {name: _text(value) for name, value in entries.items() if value}


def _text(value: object) -> str:
    if isinstance(value, list):
        return "\n".join(map(str, value[:10])) + (
            f"\nand {len(value) - 10:,} more" if len(value) > 10 else ""
        )
    if isinstance(value, dict):
        given = {name: each for name, each in value.items() if each not in (None, [])}
        return "\n".join(f"{name} = {json.dumps(each, ensure_ascii=False)}" for name, each in given.items())
    return str(value)
