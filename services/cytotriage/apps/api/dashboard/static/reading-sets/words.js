// The labels and addresses that the pages of reading sets share.

import { hasRole } from "../lib/session.js";

export const KEYS = { signed: "The signed calls", glass: "Readings on glass", "": "None" };

export const setPath = (setId) => `/sets/${setId}`;
export const readingPath = (readingId) => `/readings/${readingId}`;
export const isOrganiser = () => hasRole("pathologist", "admin");
export const wayOf = ({ assisted }) => (assisted ? "Assisted" : "Unassisted");
