from dataclasses import replace

from cytotriage.detection.bundle import load_bundle, seal_bundle, write_bundle


def shipped_with(folder, **card_changes):
    shipped = load_bundle()
    write_bundle(seal_bundle(replace(shipped.card, **card_changes), shipped.contents), folder)
    return folder
