// A page's view lives in the query of the address's hash, as in `#/studies/digits/slices?filter=lr%3C0.01`.

const split = () => /^([^?]*)\??(.*)$/s.exec(location.hash).slice(1);

export const readQuery = () => new URLSearchParams(split()[1]);

/** `?a=1&b=2`, or "". An array repeats its name. Empty values are dropped: "", false, null and undefined. */
export function queryOf(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  const text = String(new URLSearchParams(pairs.filter(([, value]) => value || value === 0)));
  return text && `?${text}`;
}

/** Replaces the whole query. It adds nothing to the history, so Back leaves the page. */
export function writeQuery(values) {
  const hash = (split()[0] || "#/") + queryOf(values);
  if (hash !== location.hash) history.replaceState(history.state, "", hash);
}

/** Changes these values, and keeps the others. */
export function updateQuery(values) {
  const query = readQuery();
  writeQuery({ ...Object.fromEntries([...query.keys()].map((name) => [name, query.getAll(name)])), ...values });
}
