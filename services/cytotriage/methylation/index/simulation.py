"""Simulates a cohort in which the CpGs that differ are known. It tests the method, and is no evidence about women."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from cytotriage.common.arrays import Flags, Indices, Values
from cytotriage.methylation.index.abundances import L_SPECIES
from cytotriage.methylation.index.training import CPGS_PER_BLOCK
from cytotriage.methylation.measurements import Measurements

Rows = list[dict[str, object]]

_REFERENCE_CPGS = 90
_HIDDEN_FACTORS = 8
_CPGS_PER_GENE = 8
_OTHER_SPECIES = "Gardnerella vaginalis", "Fannyhessea vaginae", "Prevotella bivia", "Streptococcus agalactiae"
_RELATIONS = "Island", "N_Shore", "S_Shore", "N_Shelf", "S_Shelf", ""
_GENE_REGIONS = "TSS1500", "TSS200", "5'UTR", "1stExon", "Body", "3'UTR"


@dataclass(frozen=True)
class Simulation:
    """A simulated cohort. Planted CpGs differ only in epithelial cells. The first CpGs form the cell reference."""

    cpgs: list[str]
    profiles: Values
    """The log odds of methylation, by cell type and CpG."""
    planted: Indices
    shifts: Values
    """The shift in each CpG's log odds in O-type women."""
    names: list[str]
    is_o_type: Flags
    ages: Values
    seed: int

    @classmethod
    def of(cls, samples: int, cpgs: int, planted: int, seed: int) -> "Simulation":
        """Draws a cohort. With no planted CpGs, the community type is independent of everything, including age."""
        rng = np.random.default_rng(seed)
        profiles = rng.choice([-2.2, 0, 2], cpgs) + rng.normal(0, 0.5, (3, cpgs))
        is_marker = np.arange(_REFERENCE_CPGS) % 3 == np.arange(3)[:, None]
        profiles[:, :_REFERENCE_CPGS] = np.where(is_marker, -2.5, 2.5) * rng.choice([-1, 1], _REFERENCE_CPGS)
        chosen = _REFERENCE_CPGS + np.sort(rng.choice(cpgs - _REFERENCE_CPGS, planted, replace=False))
        shifts = np.zeros(cpgs)
        shifts[chosen] = rng.choice([-1, 1, 1], planted) * rng.uniform(0.4, 0.8, planted)
        ages = rng.uniform(20, 75, samples).round(1)
        is_o_type = rng.random(samples) < expit((ages - 48) / 20 * bool(planted))
        names = [f"SIM{number:04}" for number in range(1, samples + 1)]
        return cls(
            [f"cg9{number:07}" for number in range(cpgs)], profiles, chosen, shifts, names, is_o_type, ages, seed
        )

    def betas(self, tissue: int = 0, strength: float = 1) -> Measurements:
        """Draws the betas. Each `tissue` has its own noise, and `strength` scales the planted signal."""
        rng, count = np.random.default_rng([self.seed, 1, tissue]), len(self.names)
        fractions = rng.dirichlet([1.8, 0.15, 1.4], count)
        signal = strength * (self.is_o_type + rng.normal(0, 0.5, count))
        factors = np.column_stack([(self.ages - 48) / 16, rng.normal(size=(count, _HIDDEN_FACTORS))])
        values = np.empty((len(self.cpgs), count), np.float32)
        for start in range(0, len(self.cpgs), CPGS_PER_BLOCK):
            block = slice(start, start + CPGS_PER_BLOCK)
            epithelial = expit(self.profiles[0, block, None] + self.shifts[block, None] * signal)
            mixed = epithelial * fractions[:, 0] + expit(self.profiles[1:, block].T) @ fractions[:, 1:].T
            noise = rng.normal(0, 0.05, (len(mixed), factors.shape[1])) @ factors.T + rng.normal(0, 0.2, mixed.shape)
            values[block] = (mixed / (mixed + (1 - mixed) * np.exp(noise))).round(4)
        values.ravel()[rng.integers(0, values.size, values.size // 10_000)] = np.nan
        return Measurements(self.names, self.cpgs, values.T, "beta")

    def reference(self) -> Measurements:
        betas = expit(self.profiles[:, :_REFERENCE_CPGS]).round(4)
        return Measurements(["Epi", "Fib", "IC"], self.cpgs[:_REFERENCE_CPGS], betas, "beta")

    def sample_tables(self) -> dict[str, Rows]:
        rng = np.random.default_rng([self.seed, 2])
        samples, abundances = Rows(), Rows()
        for name, is_o_type, age in zip(self.names, self.is_o_type.tolist(), self.ages.tolist(), strict=True):
            covariates = {"bmi": round(rng.normal(26, 4), 1), "smoker": "yes" if rng.random() < 0.3 else "no"}
            samples.append({"sample": name, "type": "LO"[is_o_type], "age": age, **covariates, "simulated": "yes"})
            share = rng.uniform(0, 0.4) if is_o_type else rng.uniform(0.6, 1)
            shares = np.concatenate([part * rng.dirichlet([0.4] * 4) for part in (share, 1 - share)])
            species = [*(f"Lactobacillus {each}" for each in L_SPECIES), *_OTHER_SPECIES]
            abundances.append({"sample": name} | dict(zip(species, rng.multinomial(9000, shares), strict=True)))
        return {"samples": samples, "abundances": abundances}

    def annotation(self) -> dict[str, Rows]:
        """Returns the tables of annotation. Planted CpGs mostly lie in the open sea, and their genes form a set."""
        rng = np.random.default_rng([self.seed, 3])
        planted: Rows = [
            {"cpg": self.cpgs[column], "weight": round(self.shifts[column], 3), "simulated": "yes"}
            for column in self.planted
        ]
        genes = [f"SIMGENE{column // _CPGS_PER_GENE}" for column in range(len(self.cpgs))]
        relations = rng.choice(_RELATIONS, len(genes), p=[0.25, 0.12, 0.12, 0.05, 0.05, 0.41])
        relations[self.planted[rng.random(len(self.planted)) < 0.8]] = ""
        regions = rng.choice(_GENE_REGIONS, len(genes))
        manifest: Rows = [
            {"IlmnID": cpg, "AddressA_ID": 10_000_000 + column, "AddressB_ID": "", "Infinium_Design_Type": "II"}
            | {"Color_Channel": "", "CHR": 1, "MAPINFO": 1000 * (column + 1), "UCSC_RefGene_Name": genes[column]}
            | {"UCSC_RefGene_Group": regions[column], "Relation_to_UCSC_CpG_Island": relations[column]}
            for column, cpg in enumerate(self.cpgs)
        ]
        sets = {f"Random genes {number}": rng.choice(genes, 40).tolist() for number in range(1, 6)}
        sets |= {"Random CpGs": rng.choice(self.cpgs, 80).tolist(), "Planted genes": [genes[at] for at in self.planted]}
        members: Rows = [{"set": name, "member": member} for name, each in sets.items() for member in each]
        return {"planted": planted, "manifest": manifest, "sets": members}
