"""Made-up Infinium arrays, as IDAT files with Illumina's manifest and sample sheet, whose true betas are known."""

import struct

import numpy as np

_SEQUENCE = "ACGT" * 12


def write_idat(path, addresses, means, barcode="200000000001", position="R01C01"):
    def text(value):
        return bytes([len(value)]) + value.encode()

    fields = {
        1000: struct.pack("<i", len(addresses)),
        102: np.asarray(addresses, "<i4").tobytes(),
        103: bytes(2 * len(addresses)),
        104: np.clip(means, 0, 65535).astype("<u2").tobytes(),
        107: bytes([12]) * len(addresses),
        402: text(barcode),
        403: text("BeadChip 8x5"),
        404: text(position),
    }
    offsets = 16 + 10 * len(fields) + np.cumsum([0, *map(len, fields.values())])
    index = b"".join(struct.pack("<HQ", code, offset) for code, offset in zip(fields, offsets.tolist(), strict=False))
    path.write_bytes(b"IDAT" + struct.pack("<qi", 3, len(fields)) + index + b"".join(fields.values()))


class Platform:
    """A quarter of its probes are of type I. As on EPICv2, ids have suffixes, and the last ten repeat the first ten."""

    def __init__(self, probes=3000, seed=0):
        random = np.random.default_rng(seed)
        self.names = [f"cg{number:08}" for number in [*range(probes - 10), *range(10)]]
        self.names[20:22] = "ch.1.1234R", "rs123"
        self.is_type_i = random.random(probes) < 0.25
        self.is_red = self.is_type_i & (random.random(probes) < 0.6)
        self.beads = 10_000_000 + 7 * np.arange(probes + self.is_type_i.sum() + 100)
        order = random.permutation(len(self.beads))
        self.a, self.b, self.controls = np.split(order, [probes, len(order) - 100])
        states = random.choice(3, probes, p=[0.4, 0.2, 0.4])
        self.betas = random.beta(np.array([2, 5, 30])[states], np.array([40, 5, 3])[states])
        self.betas[-10:] = self.betas[:10]

    def write_manifest(self, path):
        b = np.zeros(len(self.names), int)
        b[self.is_type_i] = self.beads[self.b]
        with path.open("w") as file:
            file.write("Illumina, Inc.,,,,,,,\n[Heading],,,,,,,,\nLoci Count ,3000,,,,,,,\n[Assay],,,,,,,,\n")
            file.write(
                "IlmnID,Name,AddressA_ID,AlleleA_ProbeSeq,AddressB_ID,Infinium_Design_Type,Color_Channel,CHR,Gene\n"
            )
            for row, (name, a) in enumerate(zip(self.names, self.beads[self.a].tolist(), strict=True)):
                design = f"{b[row]},I,{'Red' if self.is_red[row] else 'Grn'}" if b[row] else ",II,"
                chromosome = "chrY" if 30 <= row < 35 else "chr1"
                file.write(f'{name}_TC2{1 + row // 1000 % 9},{name},{a:010},{_SEQUENCE},{design},{chromosome},"A,B"\n')
            file.write("[Controls],,,,,,,,\n")
            kinds = ["NEGATIVE"] * 60 + ["NORM_C", "NORM_G"] * 10 + ["NORM_A", "NORM_T"] * 10
            file.writelines(f"{self.beads[at]},{kind},Red,x,\n" for at, kind in zip(self.controls, kinds, strict=True))

    def write_pair(self, folder, array, betas, seed, brightness=6000, dark=()):
        """Red is half as bright again as green, both have a background, and type II's betas are drawn to the middle."""
        random = np.random.default_rng(seed)
        shown = np.where(self.is_type_i, betas, 0.08 + 0.8 * betas)
        total = brightness * random.lognormal(0, 0.25, len(betas))
        total[list(dark)] = -400
        light, first = np.zeros((2, len(self.beads))), self.is_type_i
        light[:, self.a[~first]] = (total * shown)[~first], (total * (1 - shown))[~first]
        colour = self.is_red[first].astype(int)
        light[colour, self.b], light[colour, self.a[first]] = (total * shown)[first], (total * (1 - shown))[first]
        light[0, self.controls[60:80]] = light[1, self.controls[80:]] = brightness
        means = (light + random.normal(300, 40, light.shape)) * [[1], [1.5]]
        for name, channel in zip(("Grn", "Red"), means, strict=True):
            write_idat(folder / f"{array}_{name}.idat", self.beads, channel, *array.split("_")[-2:])

    def write_cohort(self, folder, samples, faults=None):
        """Gives the true betas. The second plate shifts some probes. `faults` has `write_pair`'s options by sample."""
        (folder / "idats").mkdir(parents=True)
        self.write_manifest(folder / "manifest.csv")
        random, truth = np.random.default_rng(1), []
        lines = [
            "[Header],,,,",
            "Investigator Name,,,,",
            "[Data],,,,",
            "Sample_Name,Sample_Plate,Sentrix_ID,Sentrix_Position,age",
        ]
        for at in range(samples):
            logits = np.log(self.betas / (1 - self.betas)) + random.normal(0, 0.15, len(self.betas))
            logits[100 : len(logits) // 10] += at % 2
            truth.append(1 / (1 + np.exp(-logits)))
            chip, position = 200000000001 + at // 8, f"R0{at % 8 + 1}C01"
            options = {"dark": random.integers(100, len(logits) - 10, len(logits) // 3000)} | (faults or {}).get(at, {})
            self.write_pair(folder / "idats", f"{chip}_{position}", truth[-1], at, **options)
            lines.append(f"S{at},{at % 2 + 1},{chip},{position},{random.integers(25, 70)}")
        (folder / "sheet.csv").write_text("\n".join(lines) + "\n")
        return np.array(truth)
