"""Makes up a small archive: twelve simulated slides in archive/, and outcomes.xlsx, as a clinic might keep it.

Nothing in it is real, so the study of it says nothing about any test.
"""

import openpyxl

import cytotriage

HEADER = "Patient ID", "Case No", "HPV type", "Pap", "Histology"
# Each row of the workbook, then its slide's name and number of dual-stained cells.
ROWS = [
    ("P01", "C26-001", "16", "HSIL", "CIN3", "C26-001 scan 1", 14),
    ("P02", "C26-002", "OHR", "Pap IIID", "severe dysplasia", "C26-002 scan 1", 6),
    ("P03", "C26-003", "18", "NILM", "AIS", "C26-003 scan 1", 0),
    ("P04", "c26-004", "31, 52", "NILM", "CIN2-3", "C26-004 scan 1", 3),
    ("P05", "C26-005", "OHR", "ASC-US", "chronic cervicitis", "C26-005 scan 1", 0),
    ("P06", "C26-006", "16", "NILM", "Chronic cervicitis", "C26-006 scan 1", 0),
    ("P07", "C26-007", "other", "LSIL", "koilocytosis", "C26-007 scan 1", 4),
    ("P08", "C26-008", "OHR", "ascus", "CIN 1", "C26-008 scan 1", 0),
    ("P09", "C26-009", "45", "NILM", "normal", "C26-009 scan 1", 0),
    ("P10", "C26-10", "33", "LSIL", "CIN1", "C26-010 scan 1", 0),
    ("P11", "C26-011", "58", "NILM", "", "C26-011 scan 1", 0),
    ("P12", "C26-012", "OHR", "unsatisfactory", "no biopsy", "C26-012 scan 1", 0),
]

book = openpyxl.Workbook()
for line in ["Colposcopy clinic, made-up patients"], [], HEADER, *(row[:5] for row in ROWS):
    book.active.append(line)
book.save("outcomes.xlsx")
for seed, (*_, name, ds_cells) in enumerate(ROWS):
    spec = cytotriage.SlideSpec(diameter_mm=5.2, cells=6500, ds_cells=ds_cells, seed=seed)
    cytotriage.simulate(f"archive/{name}.ndpi", spec)
