// Places to view: the thick groups and unread areas, which the machine could not read.

export const CAUSES = {
  thick: "too thick",
  blurred: "out of focus",
  dark: "covered",
  unstained: "poorly stained",
  missing: "not scanned",
};

export const isPlace = (finding) => finding?.kind === "group" || finding?.kind === "area";
