export function comparePage(root, signal, names) {}
