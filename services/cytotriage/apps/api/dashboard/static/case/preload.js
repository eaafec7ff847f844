import { CaseService, CellService } from "../lib/api.js";
import { cropUrl } from "../lib/findings.js";
import { scanToShow } from "./scans.js";

const PICTURES = 36;

// These references keep the pictures in the browser's memory.
let images = [];

/** Fetches the first pictures of the case that is likely to come next, one at a time so as not to hold up this one's. */
export async function preloadNextCase(currentId, signal) {
  const { cases } = await CaseService.ListCases({ for_me: true, page_size: 2 });
  const next = cases.find((each) => each.id !== currentId);
  if (!next || signal.aborted) return;
  const analysis = scanToShow((await CaseService.GetCase({ case_id: next.id })).scans)?.analysis;
  if (!analysis || signal.aborted) return;
  const { findings } = await CellService.ListCells({ analysis_id: analysis.id, page_size: PICTURES });
  images = [];
  // A file with no pyramid takes seconds to give its first overview, whose smallest tile needs all the others.
  for (const src of [...findings.map((each) => cropUrl(each)), `/images/${analysis.id}/0/0/0_0.jpg`]) {
    if (signal.aborted) return;
    images.push(Object.assign(new Image(), { fetchPriority: "low", src }));
    await images.at(-1).decode();
  }
}
