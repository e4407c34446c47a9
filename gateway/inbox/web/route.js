// The URL fragment: `#/`, `#/approvals/ID`, `#/history`, `#/history/ID`, `#/standing` or `#/agents`,
// and then the list's filters as a query string.

/** @typedef {{ page: 'queue' | 'history' | 'standing' | 'agents', id: string, query: string }} Route */

/** @returns {Route} */
export function parseRoute() {
  const [path, query = ''] = location.hash.split('?');
  const [, name, id = ''] = path.split('/');
  return { page: name === 'history' || name === 'standing' || name === 'agents' ? name : 'queue', id, query };
}

/** @param {Route['page']} page */
export function formatRoute(page, id = '', query = '') {
  const name = page === 'queue' ? id && 'approvals' : page;
  return `#/${name}${id && `/${id}`}${query && `?${query}`}`;
}

/** Omits empty values. @param {Record<string, string>} values */
export const formatQuery = (values) => String(new URLSearchParams(Object.entries(values).filter(([, value]) => value)));
