import { CellService, ReadingSetService } from "../lib/api.js";
import { mayReview } from "../lib/session.js";
import { enqueue, unsent } from "../lib/verdict-queue.js";

const FIRST_PAGE_SIZE = 120;

/**
 * One reader's work on one analysis: its findings, the current one, the focal plane, and what can be undone.
 * Fires "findings" when the list changes, "verdicts", "current" and "plane".
 */
export class Review extends EventTarget {
  findings = [];
  current;
  /** False while the current finding is only the one that the gallery opened on. */
  hasChosen = false;
  plane = 0;
  isComplete = false;
  #listed = [];
  /** The version of each listed verdict, by finding id. */
  #versions = new Map();
  /** The verdicts given on this page, by finding id. They are newer than those that the server listed. */
  #given = new Map();
  #undoSteps = [];

  /** `analysis` also has a case's `scanId` and `caseId`, or a reading set's `readingId`. */
  constructor(analysis, { isEditable = mayReview() } = {}) {
    super();
    Object.assign(this, { analysis, isEditable });
    /** Without the machine's help there is only the slide, and the cells that the reader adds. */
    this.isAssisted = Boolean(analysis.model);
    /** The fields by which the server knows the slide. */
    this.source = { analysis_id: analysis.id, reading_id: analysis.readingId };
    this.#remember(unsent(analysis));
  }

  /** Loads the first page, or all findings, so that a slide with thousands of cells opens as fast as any. */
  async load({ all = false } = {}) {
    const page = await this.#list(all ? 0 : FIRST_PAGE_SIZE);
    this.#listed = page.findings;
    this.isComplete = !page.next_page_token;
    this.#rebuild();
  }

  /** Loads the verdicts that this reader gave in another window. Returns whether that changed any verdict. */
  async catchUp() {
    const waiting = new Set(unsent(this.analysis).map((message) => message.finding_id));
    const sent = new Set([...this.#given.values()].filter((message) => !waiting.has(message.finding_id)));
    const { findings } = await this.#list(0);
    const newer = new Map([...this.#given].filter(([, message]) => !sent.has(message)));
    const stored = new Map(findings.map((finding) => [finding.id, finding]));
    const shown = new Map(this.findings.map((finding) => [finding.id, this.verdictOf(finding)]));
    const ids = [...shown.keys(), ...(this.isComplete ? stored.keys() : [])].filter((id) => !newer.has(id));
    const hasChanged = ids.some((id) => (shown.get(id) ?? "") !== (stored.get(id)?.verdict ?? ""));
    if (!hasChanged && ids.every((id) => this.#versionOf(id) === (stored.get(id)?.verdict_version ?? ""))) return false;
    [this.#listed, this.#given, this.#undoSteps, this.isComplete] = [findings, newer, [], true];
    this.#rebuild();
    return hasChanged;
  }

  get index() {
    return this.findings.indexOf(this.current);
  }

  verdictOf(finding) {
    return this.#given.get(finding.id)?.verdict ?? finding.verdict;
  }

  count(verdict) {
    return this.findings.reduce((sum, finding) => sum + (this.verdictOf(finding) === verdict), 0);
  }

  select(finding) {
    if (!finding) return;
    if (finding.id !== this.current?.id) this.plane = finding.plane;
    this.current = finding;
    this.hasChosen = true;
    this.#fire("current", "plane");
  }

  setPlane(plane) {
    if (!(plane in this.analysis.slide.planes_z_um)) return;
    this.plane = plane;
    this.#fire("plane");
  }

  /** The next finding after the chosen one that has no verdict and passes the test, going round. */
  nextUndecided(test = () => true) {
    const start = this.hasChosen ? this.index + 1 : 0;
    return [...this.findings.slice(start), ...this.findings.slice(0, start)].find(
      (each) => !this.verdictOf(each) && test(each),
    );
  }

  judge(findings, verdict) {
    const before = findings.map((finding) => messageOf(finding, this.verdictOf(finding)));
    this.#give(findings.map((finding) => messageOf(finding, verdict)));
    this.#undoSteps.push(before);
  }

  markViewed(place) {
    if (!this.verdictOf(place)) this.#give([messageOf(place, "viewed")]);
  }

  add(x_px, y_px) {
    const id = `a${randomHex()}`;
    this.judge([{ id, x_px, y_px, plane: this.plane, verdict: "" }], "confirmed");
    this.#selectId(id);
  }

  /** Undoes the last step. Returns how many verdicts it took back. */
  undo() {
    const before = this.#undoSteps.at(-1);
    if (!before) return 0;
    this.#give(before);
    this.#undoSteps.pop();
    this.#selectId(before[0].finding_id);
    return before.length;
  }

  #list(page_size) {
    const { analysis_id, reading_id } = this.source;
    return reading_id ? ReadingSetService.ListReadingCells({ reading_id }) : CellService.ListCells({ analysis_id, page_size });
  }

  #versionOf(id) {
    return this.#given.get(id)?.version ?? this.#versions.get(id) ?? "";
  }

  /** Queues verdicts. Each names the version that it replaces, so that the server can refuse an outdated change. */
  #give(changes) {
    const messages = changes.map((change) => ({
      ...change,
      replaces: this.#versionOf(change.finding_id),
      version: change.verdict && randomHex(),
    }));
    enqueue(this.analysis, messages);
    this.#remember(messages);
    if (messages.some(isAdded)) this.#rebuild();
    this.#fire("verdicts");
  }

  #remember(messages) {
    for (const message of messages) this.#given.set(message.finding_id, message);
  }

  #rebuild() {
    this.#versions = new Map(this.#listed.map((finding) => [finding.id, finding.verdict_version]));
    const addedHere = [...this.#given.values()]
      .filter((message) => isAdded(message) && !this.#versions.has(message.finding_id))
      .map(({ finding_id, ...place }) => ({
        ...place,
        id: finding_id,
        kind: "added",
        ...this.source,
        other_verdicts: {},
      }));
    const exists = (finding) =>
      finding.kind !== "added" ||
      finding.found_earlier ||
      this.verdictOf(finding) ||
      Object.keys(finding.other_verdicts).length;
    const formerIndex = Math.max(0, this.index);
    this.findings = [...this.#listed, ...addedHere].filter(exists);
    const same = this.findings.find((finding) => finding.id === this.current?.id);
    this.current = same ?? this.findings[formerIndex] ?? this.findings.at(-1);
    if (!same) this.plane = this.current?.plane ?? 0;
    this.#fire("findings", "plane");
  }

  #selectId(id) {
    this.select(this.findings.find((finding) => finding.id === id));
  }

  #fire(...types) {
    for (const type of types) this.dispatchEvent(new Event(type));
  }

  on(types, listener) {
    for (const type of types) this.addEventListener(type, listener);
  }
}

const randomHex = () =>
  [...crypto.getRandomValues(new Uint8Array(8))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
const isAdded = (message) => message.finding_id.startsWith("a");
const messageOf = ({ id, x_px, y_px, plane }, verdict) => ({ finding_id: id, verdict, x_px, y_px, plane });
